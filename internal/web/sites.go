package web

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/wire"
)

// inertPolicy stops any answer but the dataset browser from running as a page.
const inertPolicy = "default-src 'none'; sandbox"

// sites keeps other websites from driving the server through a visitor's browser.
type sites struct {
	origins []string
	// hosts stops DNS rebinding. It is nil if tokens do that instead.
	hosts []string
}

func newSites(config Config) (*sites, error) {
	s := &sites{}
	for _, text := range config.AllowOrigins {
		origin, ok := canonicalOrigin(strings.TrimSuffix(text, "/"))
		if text == "*" {
			origin, ok = text, true
		}
		if !ok {
			return nil, fmt.Errorf("--allow-origin %q is not an origin such as https://example.com:8443", text)
		}
		s.origins = append(s.origins, origin)
	}
	public, err := url.Parse(config.PublicURL)
	if err != nil {
		return nil, fmt.Errorf("--public-url: %w", err)
	}
	if origin, ok := canonicalOrigin(public.Scheme + "://" + public.Host); ok {
		s.origins = append(s.origins, origin)
	}
	if config.Authenticator == nil {
		s.hosts = []string{"localhost", hostName(public.Host), hostName(config.ListenAddress)}
	}
	return s, nil
}

// canonicalOrigin spells an origin as browsers do: in lower case, without a default port.
func canonicalOrigin(text string) (string, bool) {
	text = strings.ToLower(text)
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme+"://"+u.Host != text {
		return "", false
	}
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	return strings.TrimSuffix(text, defaultPorts[u.Scheme]), true
}

func hostName(hostAndPort string) string {
	return strings.ToLower((&url.URL{Host: hostAndPort}).Hostname())
}

// admit refuses a foreign Host or Origin, and lets an allowed origin read the answer.
func (s *sites) admit(r *http.Request, answer http.Header) error {
	if s.hosts != nil && !s.isOwnHost(r) {
		return wire.Errorf(wire.Forbidden,
			"this server is not known as %q; name it in --public-url, or use --auth-file", r.Host)
	}
	answer.Set("Vary", "Origin")
	if len(r.Header["Origin"]) == 0 {
		return nil
	}
	sent := r.Header.Get("Origin")
	origin, ok := canonicalOrigin(sent)
	allowed := isSameOrigin(origin, r) || slices.Contains(s.origins, origin) || slices.Contains(s.origins, "*")
	if !ok || !allowed {
		return wire.Errorf(wire.Forbidden, "pages at %q may not call this server unless --allow-origin names them", sent)
	}
	answer.Set("Access-Control-Allow-Origin", sent)
	answer.Set("Access-Control-Expose-Headers", requestIDHeader)
	return nil
}

func (s *sites) isOwnHost(r *http.Request) bool {
	name := hostName(r.Host)
	if slices.Contains(s.hosts, name) {
		return true
	}
	address, err := netip.ParseAddr(name)
	if err != nil {
		return false
	}
	// A server on every interface listens at whichever address this connection reached.
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return address.IsLoopback() || local.AddrPort().Addr().Unmap() == address.Unmap()
}

// isSameOrigin accepts https on a plain connection, since a proxy in front may end TLS.
func isSameOrigin(origin string, r *http.Request) bool {
	secure, _ := canonicalOrigin("https://" + r.Host)
	plain, _ := canonicalOrigin("http://" + r.Host)
	return origin == secure || (origin == plain && r.TLS == nil)
}

func allowAnyOrigin(answer http.Header) {
	answer.Set("Access-Control-Allow-Origin", "*")
	answer.Set("Access-Control-Expose-Headers", "Accept-Ranges, Content-Disposition, Content-Length, Content-Range, ETag")
	answer.Set("Cross-Origin-Resource-Policy", "cross-origin")
}

// allowPreflight answers the question that a browser asks before a request from an admitted origin.
func allowPreflight(r *http.Request, answer http.Header, methods string) {
	answer.Set("Access-Control-Allow-Methods", methods)
	answer.Set("Access-Control-Allow-Headers",
		"Accept, Authorization, Cache-Control, Content-Type, If-Match, If-None-Match, If-Range, Range, "+requestIDHeader)
	answer.Set("Access-Control-Max-Age", "600")
	if r.Header.Get("Access-Control-Request-Private-Network") == "true" {
		answer.Set("Access-Control-Allow-Private-Network", "true")
	}
}
