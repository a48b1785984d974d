package web

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

// admitted tries a request that reached the server at 192.0.2.7. Nothing is sent anywhere.
func admitted(t *testing.T, config Config, host string, origin ...string) bool {
	t.Helper()
	s, err := newSites(config)
	require.NoError(t, err)
	local := &net.TCPAddr{IP: net.ParseIP("192.0.2.7"), Port: 8816}
	r := httptest.NewRequestWithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, local), http.MethodGet, "/", nil)
	r.Host, r.Header["Origin"] = host, origin
	return s.admit(r, http.Header{}) == nil
}

func TestOnlyTheServersOwnHostsAreAdmitted(t *testing.T) {
	config := Config{ListenAddress: "box.test:8816", PublicURL: "https://Data.test/lance"}
	for _, host := range []string{"localhost", "LOCALHOST:1", "127.0.0.2:8816", "[::1]:8816", "box.test:8816", "data.test", "192.0.2.7:8816"} {
		require.True(t, admitted(t, config, host), host)
	}
	for _, host := range []string{"other.test", "localhost.other.test", "127.0.0.1.other.test", "data.test.other.test", "192.0.2.8"} {
		require.False(t, admitted(t, config, host), host)
	}
}

func TestOnlyOwnAndAllowedOriginsAreAdmitted(t *testing.T) {
	config := Config{AllowOrigins: []string{"https://Dash.test:443/"}, PublicURL: "https://data.test/lance"}
	for _, origin := range []string{"http://localhost:8816", "https://dash.test", "https://data.test"} {
		require.True(t, admitted(t, config, "localhost:8816", origin), origin)
	}
	for _, origin := range []string{
		"", "null", "http://localhost:3000", "http://localhost", "http://dash.test", "https://dash.test:444",
		"https://dash.test.other.test", "https://dash.test@other.test", "https://dash.test/",
	} {
		require.False(t, admitted(t, config, "localhost:8816", origin), origin)
	}
	require.True(t, admitted(t, Config{AllowOrigins: []string{"*"}}, "localhost", "https://other.test"))
}

func TestMalformedAllowedOriginsAreRefused(t *testing.T) {
	for _, origin := range []string{"dash.test", "https://dash.test/page", "null"} {
		_, err := New(Config{AllowOrigins: []string{origin}})
		require.ErrorContains(t, err, "--allow-origin", origin)
	}
}
