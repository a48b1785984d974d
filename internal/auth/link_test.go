package auth

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

var sampleLink = Link{
	Dataset: "a/b", Object: "s3://bucket/日本 +#%.mp4", External: true, Offset: 1 << 40, Length: 7,
	ContentType: "video/mp4", Witness: "w", Expires: time.Unix(2_000_000_000, 0).UTC(),
}

func signerOf(t *testing.T, key string) *LinkSigner {
	t.Helper()
	signer, err := NewLinkSigner([]byte(key))
	require.NoError(t, err)
	return signer
}

func TestLinkHoldsUntilItExpires(t *testing.T) {
	key := strings.Repeat("k", MinLinkKeyBytes)
	token := signerOf(t, key).Sign(sampleLink)
	replica := signerOf(t, " "+key+"\n")

	link, err := replica.Verify(token, sampleLink.Expires.Add(-time.Nanosecond))
	require.NoError(t, err)
	require.Equal(t, sampleLink, link)

	_, err = replica.Verify(token, sampleLink.Expires)
	require.Equal(t, wire.Forbidden, wire.ReasonOf(err))
	require.ErrorContains(t, err, "expired")

	_, err = signerOf(t, key+"2").Verify(token, time.Time{})
	require.ErrorIs(t, err, ErrForeignLink)
}

func TestLinkKeepsItsVersionAndThumbnail(t *testing.T) {
	signer, versioned := signerOf(t, strings.Repeat("k", MinLinkKeyBytes)), sampleLink
	versioned.Version = 300
	for _, versioned.Thumbnail = range []int64{0, 320} {
		link, err := signer.Verify(signer.Sign(versioned), time.Time{})
		require.NoError(t, err)
		require.Equal(t, versioned, link)
	}
}

func TestLinkTokenHasOneSpelling(t *testing.T) {
	signer := signerOf(t, strings.Repeat("k", MinLinkKeyBytes))
	token := signer.Sign(sampleLink)
	changed := []string{token + "=", token + "."}
	for at := range len(token) {
		changed = append(changed, token[:at], token[:at]+"\n"+token[at:])
		// Neighbouring letters differ in the bits that base64 leaves unused at the end.
		for _, step := range []byte{1, 0xff} {
			changed = append(changed, token[:at]+string([]byte{token[at] + step})+token[at+1:])
		}
	}
	for _, other := range changed {
		_, err := signer.Verify(other, time.Time{})
		require.ErrorIs(t, err, ErrForeignLink, other)
	}
}

func TestLinkOfAnotherFormatIsRefused(t *testing.T) {
	signer := signerOf(t, strings.Repeat("k", MinLinkKeyBytes))
	data := sampleLink.marshal()
	unknown := [][]byte{append([]byte{thumbnailFormat + 1}, data[1:]...)}
	for size := range data {
		unknown = append(unknown, data[:size])
	}
	for _, raw := range unknown {
		claims := base64.RawURLEncoding.EncodeToString(raw)
		_, err := signer.Verify(claims+"."+signer.signature(claims), time.Time{})
		require.Equal(t, wire.Unsupported, wire.ReasonOf(err))
	}
}

func TestShortLinkKeyIsRefused(t *testing.T) {
	_, err := NewLinkSigner([]byte(" " + strings.Repeat("k", MinLinkKeyBytes-1) + "\n"))
	require.ErrorContains(t, err, "at least 32 bytes")
}
