package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"log/slog"
	"strings"

	"github.com/lance-flight/lance-flight/wire"
)

// Authenticator knows the tokens of an auth file, and follows changes to it.
// A nil Authenticator stands for a server without one.
type Authenticator struct {
	callers *reloading[map[digest]Caller]
}

// NewAuthenticator loads the auth file at path.
func NewAuthenticator(path string, logger *slog.Logger) (*Authenticator, error) {
	callers, err := newReloading(logger, func(contents [][]byte) (map[digest]Caller, error) {
		_, callers, err := parseFile(contents[0])
		return callers, err
	}, path)
	if err != nil {
		return nil, err
	}
	return &Authenticator{callers: callers}, nil
}

// Authenticate returns the caller behind an Authorization header, or UNAUTHENTICATED.
func (a *Authenticator) Authenticate(authorization string) (Caller, error) {
	if a == nil {
		return Anyone(), nil
	}
	token := TokenOf(authorization)
	if token == "" {
		return Caller{}, wire.Errorf(wire.Unauthenticated, `this server needs a token, as "authorization: Bearer TOKEN" or as a Basic password`)
	}
	// Looking up a digest takes no time that depends on how much of a token is right.
	caller, known := a.callers.current()[sha256.Sum256([]byte(token))]
	if !known {
		return Caller{}, wire.Errorf(wire.Unauthenticated, "the token is unknown or has been revoked")
	}
	return caller, nil
}

// TokenOf returns the Bearer token or Basic password of an Authorization header, or "".
func TokenOf(authorization string) string {
	scheme, credentials, _ := strings.Cut(strings.TrimSpace(authorization), " ")
	credentials = strings.TrimSpace(credentials)
	switch {
	case strings.EqualFold(scheme, "Bearer"):
		return credentials
	case strings.EqualFold(scheme, "Basic"):
		// Arrow's Go client sends no padding, and the others do.
		pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(credentials, "="))
		if err == nil {
			_, password, _ := strings.Cut(string(pair), ":")
			return password
		}
	}
	return ""
}
