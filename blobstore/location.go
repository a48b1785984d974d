package blobstore

import (
	"encoding/hex"
	"path"
	"path/filepath"
	"strings"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	fileScheme   = "file"
	memoryScheme = "memory"
	azureScheme  = "azblob"
	// lanceAzureScheme is what Lance calls azureScheme.
	lanceAzureScheme = "az"
)

// location is a parsed URI or absolute path.
type location struct {
	scheme string // in lower case
	host   string // the bucket; empty for a file of this machine
	key    string // decoded and clean, with no slash at either end
}

func (l location) isFile() bool { return l.scheme == fileScheme && l.host == "" }

// service is the scheme under one name for each kind of store.
func (l location) service() string {
	if l.scheme == lanceAzureScheme {
		return azureScheme
	}
	return l.scheme
}

// within returns l's key relative to dir, if l is dir or lies under it.
func (l location) within(dir location) (rest string, ok bool) {
	if l.service() != dir.service() || l.host != dir.host {
		return "", false
	}
	return cutDir(l.key, dir.key)
}

func (l location) String() string {
	return l.scheme + "://" + l.host + "/" + escape(l.key, isUnreserved)
}

func (l location) folderURL() string {
	if l.key == "" {
		return l.String()
	}
	return l.String() + "/"
}

// keyOfPath returns an absolute path as a key of the whole file system.
func keyOfPath(absolute string) string {
	return strings.TrimPrefix(path.Clean(filepath.ToSlash(absolute)), "/")
}

func cutScheme(uri string) (scheme, rest string, ok bool) {
	scheme, rest, ok = strings.Cut(uri, ":")
	if !ok || scheme == "" {
		return "", uri, false
	}
	for i := range len(scheme) {
		c := scheme[i]
		if !isLetter(c) && (i == 0 || !isDigit(c) && c != '+' && c != '-' && c != '.') {
			return "", uri, false
		}
	}
	return strings.ToLower(scheme), rest, true
}

// splitURI cuts a URI into its scheme, its host and its path, which is still
// encoded. Its errors never repeat a query or a password, which may be secrets.
func splitURI(uri string) (place location, encodedPath string, err error) {
	if i := strings.IndexAny(uri, "?#"); i >= 0 {
		return place, "", wire.Errorf(wire.BadBlob,
			"the URI that starts %q has a query or fragment; in a name, write ? as %%3F and # as %%23", withoutUser(uri[:i]))
	}
	scheme, rest, ok := cutScheme(uri)
	if !ok || !strings.HasPrefix(rest, "/") {
		return place, "", wire.Errorf(wire.BadBlob, "%q is neither an absolute path nor a URI such as s3://bucket/name", withoutUser(uri))
	}
	place.scheme = scheme
	if rest, ok = strings.CutPrefix(rest, "//"); ok {
		place.host, rest, _ = strings.Cut(rest, "/")
	}
	if strings.Contains(place.host, "@") {
		return place, "", wire.Errorf(wire.BadBlob, "the URI %q holds a user name or password", withoutUser(uri))
	}
	if scheme == fileScheme && strings.EqualFold(place.host, "localhost") {
		place.host = ""
	}
	return place, strings.TrimPrefix(rest, "/"), nil
}

func withoutUser(uri string) string {
	scheme, rest, ok := strings.Cut(uri, "://")
	host, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(host, '@'); ok && at >= 0 {
		return scheme + "://" + rest[at+1:]
	}
	return uri
}

// parseLocation reads a bare absolute path literally, and anything else as a
// percent-encoded URI.
func parseLocation(uri string) (location, error) {
	if len(uri) > 3*maxKeyBytes {
		return location{}, wire.Errorf(wire.BadBlob, "a URI of %d bytes is too long", len(uri))
	}
	place, name := location{scheme: fileScheme}, uri
	if !strings.HasPrefix(uri, "/") {
		var err error
		if place, name, err = splitURI(uri); err != nil {
			return place, err
		}
		name = "/" + unescape(name)
	}
	switch {
	case strings.IndexByte(name, 0) >= 0:
		return place, wire.Errorf(wire.BadBlob, "the URI %q holds a NUL byte", uri)
	case len(name) > maxKeyBytes:
		return place, wire.Errorf(wire.BadBlob, "a URI of %d bytes is too long", len(uri))
	case place.scheme != fileScheme && place.host != "" && strings.Contains(name, "//"):
		// In a bucket a//b is not a/b, and Lance can read neither for the other.
		return place, wire.Errorf(wire.BadBlob, "the URI %q has an empty path segment", uri)
	}
	place.key = path.Clean(name)[1:]
	return place, nil
}

// NormalizeURI returns a URI or bare absolute path as the absolute URL that Lance
// stores, with no trailing slash. Bad input is BAD_BLOB.
func NormalizeURI(uri string) (string, error) {
	place, err := parseLocation(uri)
	if err != nil {
		return "", err
	}
	encoded := escape(place.key, func(c byte) bool { return c != '%' && staysInURL(c) })
	if !strings.HasPrefix(uri, "/") {
		// Lance keeps a URL's own escapes, so that it reads back as it was given.
		_, given, _ := splitURI(uri)
		if given = strings.TrimSuffix(given, "/"); unescape(given) == place.key && !strings.Contains(strings.ToLower(given), "%2f") {
			encoded = escape(given, staysInURL)
		}
	}
	if encoded == "" && place.host != "" {
		return place.scheme + "://" + place.host, nil
	}
	return place.scheme + "://" + place.host + "/" + encoded, nil
}

// RelativeName returns the literal name of uri under the folder at baseURL, if it
// lies there by whole segments. Neither needs to be normalised.
func RelativeName(baseURL, uri string) (name string, ok bool) {
	base, err := parseLocation(baseURL)
	if err != nil {
		return "", false
	}
	place, err := parseLocation(uri)
	if err != nil {
		return "", false
	}
	if name, ok = place.within(base); !ok || name == "" {
		return "", false
	}
	return name, true
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// isUnreserved holds for the bytes that every reader of a URL takes literally.
func isUnreserved(c byte) bool {
	return isLetter(c) || isDigit(c) || c == '/' || c == '-' || c == '.' || c == '_' || c == '~'
}

// staysInURL holds for the bytes that the WHATWG standard leaves alone in a path.
func staysInURL(c byte) bool {
	return c > ' ' && c < 0x7f && strings.IndexByte("\"#<>?`{}\\", c) < 0
}

func escape(s string, keep func(byte) bool) string {
	const digits = "0123456789ABCDEF"
	out := make([]byte, 0, len(s)+16)
	for i := range len(s) {
		if c := s[i]; keep(c) {
			out = append(out, c)
		} else {
			out = append(out, '%', digits[c>>4], digits[c&15])
		}
	}
	return string(out)
}

// unescape decodes once. As in Lance, a % that starts no escape stands for itself.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+2 < len(s) {
			if decoded, err := hex.AppendDecode(out, []byte(s[i+1:i+3])); err == nil {
				out = decoded
				i += 2
				continue
			}
		}
		out = append(out, s[i])
	}
	return string(out)
}
