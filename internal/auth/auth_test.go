package auth

import (
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

func TestTheHighestMatchingGrantWins(t *testing.T) {
	caller := Caller{Grants: Grants{"raw/": Write, "raw/audit": Read, "raw/tmp/": Admin, "models/clip": Read}}
	for dataset, highest := range map[string]Level{
		"raw/a": Write, "raw/a/b": Write, "raw/audit": Write, "raw/tmp/x": Admin, "raw/tmp": Write, "models/clip": Read,
		"raw": 0, "rawer/a": 0, "models/clip2": 0, "models/clip/x": 0, "x/raw/a": 0, "*": 0, "": 0,
	} {
		for level := Read; level <= Admin; level++ {
			require.Equal(t, level <= highest, caller.Can(dataset, level), "%s on %q", level, dataset)
		}
	}
	require.True(t, Anyone().Can("any/thing", Admin))
	require.Equal(t, wire.Forbidden, wire.ReasonOf(Caller{}.Require("a", Read)))
	require.False(t, Caller{}.Can("a", 0))
}

func writeTokens(t *testing.T, path string, entries ...Entry) {
	t.Helper()
	data, err := json.Marshal(File{Tokens: append([]Entry{}, entries...)})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func TestTokensAreAcceptedAsBearerOrBasic(t *testing.T) {
	token, entry, err := NewToken("etl", map[string]string{"*": "read"})
	require.NoError(t, err)
	entry.SHA256 = strings.ToUpper(entry.SHA256)
	path := filepath.Join(t.TempDir(), "auth.json")
	writeTokens(t, path, entry)
	authenticator, err := NewAuthenticator(path, slog.New(slog.DiscardHandler))
	require.NoError(t, err)

	pair := []byte("user:" + token)
	for _, header := range []string{
		"Bearer " + token, "bearer  " + token,
		"Basic " + base64.StdEncoding.EncodeToString(pair), "Basic " + base64.RawStdEncoding.EncodeToString(pair),
	} {
		caller, err := authenticator.Authenticate(header)
		require.NoError(t, err)
		require.Equal(t, Caller{Name: "etl", Grants: Grants{"*": Read}}, caller)
	}
	for _, header := range []string{"", token, "Bearer", "Bearer " + token + "x", "Bearer " + entry.SHA256, "Basic !", "Digest " + token} {
		_, err := authenticator.Authenticate(header)
		require.Equal(t, wire.Unauthenticated, wire.ReasonOf(err), header)
		require.NotContains(t, err.Error(), token)
	}
}

func TestTheAuthFileIsFollowedButNeverIntoABrokenState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token, entry, err := NewToken("etl", nil)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "auth.json")
		writeTokens(t, path)
		var log strings.Builder
		authenticator, err := NewAuthenticator(path, slog.New(slog.NewTextHandler(&log, nil)))
		require.NoError(t, err)
		admitted := func() bool {
			time.Sleep(recheckInterval)
			_, err := authenticator.Authenticate("Bearer " + token)
			return err == nil
		}

		require.False(t, admitted())
		writeTokens(t, path, entry)
		require.True(t, admitted())
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.True(t, admitted())
		require.True(t, admitted())
		require.Equal(t, 1, strings.Count(log.String(), "keeping the previous version"))
		writeTokens(t, path)
		require.False(t, admitted())
	})
}

func TestABadAuthFileIsExplainedWithoutItsSecrets(t *testing.T) {
	sum := strings.Repeat("ab", 32)
	for problem, entries := range map[string]string{
		"64 hex digits":           `{"name": "a", "sha256": "lf_SECRET"}`,
		`"token"`:                 `{"name": "a", "token": "lf_SECRET"}`,
		"entry 0":                 `"lf_SECRET"`,
		`no "name"`:               `{"sha256": "` + sum + `"}`,
		"not read, write or":      `{"name": "a", "sha256": "` + sum + `", "grants": {"*": "root"}}`,
		`grant "raw/*" is not a `: `{"name": "a", "sha256": "` + sum + `", "grants": {"raw/*": "read"}}`,
		"the same sha256":         `{"name": "a", "sha256": "` + sum + `"}, {"name": "b", "sha256": "` + sum + `"}`,
		"JSON":                    `{"name": "a", "sha256": lf_SECRET}`,
	} {
		_, err := ParseFile([]byte(`{"tokens": [` + entries + `]}`))
		require.ErrorContains(t, err, problem)
		require.NotContains(t, err.Error(), "SECRET")
	}
	_, err := ParseFile([]byte("lf_SECRET"))
	require.ErrorContains(t, err, "must be a JSON object")
	require.NotContains(t, err.Error(), "SECRET")
}

func TestRedactHidesWhatGrantsAccess(t *testing.T) {
	for text, want := range map[string]string{
		`GET "https://b.example/k?X-Amz-Signature=abc&a=b": 403`: `GET "https://b.example/k?REDACTED": 403`,
		`s3://key:secret@bucket/a@b is not allowed`:              `s3://REDACTED@bucket/a@b is not allowed`,
		`... ate=1&X-Amz-Security-Token=abc&sig=def failed`:      `... ate=1&X-Amz-Security-Token=REDACTED&sig=REDACTED failed`,
		`unknown key "colum"; did you mean "column"?`:            `unknown key "colum"; did you mean "column"?`,
	} {
		require.Equal(t, want, Redact(text))
	}
}
