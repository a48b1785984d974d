package blobstore

import (
	"strings"

	"github.com/lance-flight/lance-flight/wire"
)

const maxKeyBytes = 4096

// checkKey accepts the keys that name the same object on every store, and lie
// inside it.
func checkKey(key string) error {
	if len(key) > maxKeyBytes {
		return wire.Errorf(wire.BadRequest, "the object name %.80q... is longer than %d bytes", key, maxKeyBytes)
	}
	if strings.IndexByte(key, 0) >= 0 {
		return wire.Errorf(wire.Forbidden, "the object name %q holds a NUL byte", key)
	}
	for segment := range strings.SplitSeq(key, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return wire.Errorf(wire.Forbidden, "the object name %q is not a plain path inside the store", key)
		}
	}
	return nil
}

// checkDir returns dir as drivers take it.
func checkDir(dir string) (string, error) {
	if dir == "" {
		return "", nil
	}
	dir = strings.TrimSuffix(dir, "/")
	return dir, checkKey(dir)
}

// joinKey is path.Join for parts that are clean already.
func joinKey(dir, name string) string {
	if dir == "" || name == "" {
		return dir + name
	}
	return dir + "/" + name
}

// splitKey undoes joinKey.
func splitKey(key string) (dir, name string) {
	if i := strings.LastIndexByte(key, '/'); i >= 0 {
		return key[:i], key[i+1:]
	}
	return "", key
}

// cutDir returns what follows dir in key, if key is dir or lies under it by
// whole segments.
func cutDir(key, dir string) (rest string, ok bool) {
	if dir == "" {
		return key, true
	}
	rest, ok = strings.CutPrefix(key, dir)
	if !ok || rest == "" {
		return "", ok
	}
	return strings.CutPrefix(rest, "/")
}
