package auth

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/lance-flight/lance-flight/wire"
)

// MinLinkKeyBytes is the least that a signing key holds.
const MinLinkKeyBytes = 32

const (
	// A thumbnail's link has a format of its own, so that no server takes it for a link to the original.
	blobFormat, thumbnailFormat = 1, 2
	// linkPurpose keeps a signature from being valid for anything else made with the same key.
	linkPurpose = "lance-flight link\x00"
)

// A Link lets whoever holds it read one range of one object until it expires.
type Link struct {
	Dataset string
	// Object is a key under the root or, if External, a URL.
	Object         string
	External       bool
	Offset, Length int64
	// ContentType is empty if the blob's first bytes are to decide.
	ContentType string
	// Thumbnail, unless 0, is the side of the square that an image is scaled to fit.
	Thumbnail int64
	// Witness ties bytes that outlive their dataset to it. The link's minter gives it a meaning.
	Witness string
	// Version is one of the dataset that refers to the object, if the link is to end with that reference.
	Version uint64
	Expires time.Time
}

// A LinkSigner turns links into tokens that fit in a URL path, and back.
type LinkSigner struct{ key []byte }

// NewLinkSigner takes a secret, ignoring white space around it.
func NewLinkSigner(key []byte) (*LinkSigner, error) {
	key = bytes.TrimSpace(key)
	if len(key) < MinLinkKeyBytes {
		return nil, fmt.Errorf("a signing key needs at least %d bytes, and this one has %d", MinLinkKeyBytes, len(key))
	}
	return &LinkSigner{key: bytes.Clone(key)}, nil
}

// Sign returns the link's token, "CLAIMS.SIGNATURE".
func (s *LinkSigner) Sign(link Link) string {
	claims := base64.RawURLEncoding.EncodeToString(link.marshal())
	return claims + "." + s.signature(claims)
}

// Verify returns the link of a token that Sign made and that has not expired.
// Signatures cover and are compared as text, so a token has exactly one spelling.
func (s *LinkSigner) Verify(token string, now time.Time) (Link, error) {
	claims, signature, _ := strings.Cut(token, ".")
	if !hmac.Equal([]byte(signature), []byte(s.signature(claims))) {
		return Link{}, ErrForeignLink
	}
	link, ok := unmarshalLink(claims)
	if !ok {
		return Link{}, wire.Errorf(wire.Unsupported, "this link was made by a newer version of the server")
	}
	if !now.Before(link.Expires) {
		return Link{}, wire.Errorf(wire.Forbidden, "this link expired at %s", link.Expires.Format(time.RFC3339))
	}
	return link, nil
}

// ErrForeignLink refuses a token whose signature does not match.
var ErrForeignLink = wire.Errorf(wire.Forbidden, "this link was changed, cut short, or signed with another key")

func (s *LinkSigner) signature(claims string) string {
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(linkPurpose + claims))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (l *Link) texts() []*string {
	return []*string{&l.Dataset, &l.Object, &l.ContentType, &l.Witness}
}

func (l *Link) marshal() []byte {
	out := append(make([]byte, 0, 256), blobFormat, 0)
	if l.External {
		out[1] = 1
	}
	for _, number := range [...]int64{l.Offset, l.Length, l.Expires.UnixMilli()} {
		out = binary.AppendVarint(out, number)
	}
	for _, text := range l.texts() {
		out = append(binary.AppendVarint(out, int64(len(*text))), *text...)
	}
	if l.Thumbnail != 0 {
		out[0] = thumbnailFormat
		out = binary.AppendVarint(out, l.Thumbnail)
	}
	if l.Version != 0 {
		out = binary.AppendUvarint(out, l.Version)
	}
	return out
}

func unmarshalLink(claims string) (link Link, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(claims)
	if err != nil || len(data) < 2 || data[0] != blobFormat && data[0] != thumbnailFormat {
		return Link{}, false
	}
	link.External, ok = data[1] == 1, true
	in := bytes.NewBuffer(data[2:])
	number := func() int64 {
		n, err := binary.ReadVarint(in)
		ok = ok && err == nil && n >= 0
		return max(n, 0)
	}
	link.Offset, link.Length, link.Expires = number(), number(), time.UnixMilli(number()).UTC()
	for _, text := range link.texts() {
		size := number()
		ok = ok && size <= int64(in.Len())
		*text = string(in.Next(int(min(size, int64(in.Len())))))
	}
	if data[0] == thumbnailFormat {
		link.Thumbnail = number()
	}
	link.Version, _ = binary.Uvarint(in.Bytes())
	return link, ok
}
