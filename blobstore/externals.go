package blobstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lance-flight/lance-flight/wire"
)

var errFileHost = errors.New("it names another host; a local folder is file:///path, with three slashes")

// Externals is the allow-list: it turns a URI into an object only if that lies
// under an allowed prefix and outside the root. It is safe for concurrent use.
type Externals struct {
	root      *Store
	rootPlace location // after symlinks
	files     *externalFiles
	fileStore *Store
	buckets   []bucketPrefix
	opened    []*Store
}

type bucketPrefix struct {
	place location
	store *Store // the whole bucket
}

// NewExternals allows the objects under prefixes, each a URL or an absolute path.
// A bucket's prefix may carry settings as a query; without one it takes those of
// a root of the same kind. open is needed only for such prefixes.
func NewExternals(root *Store, prefixes []string, open Opener) (*Externals, error) {
	rootPlace, err := parseLocation(root.URL())
	if err != nil {
		return nil, err
	}
	e := &Externals{root: root, rootPlace: rootPlace, files: &externalFiles{}}
	e.fileStore = New(e.files)
	if rootPlace.isFile() {
		if e.rootPlace.key, err = realKey(rootPlace.key); err != nil {
			return nil, fmt.Errorf("resolving the root: %w", err)
		}
		e.files.excluded = []string{e.rootPlace.key}
	}
	for _, prefix := range prefixes {
		if err := e.allow(prefix, open); err != nil {
			_ = e.Close()
			address, _, _ := strings.Cut(prefix, "?")
			return nil, fmt.Errorf("external prefix %q: %w", withoutUser(address), err)
		}
	}
	return e, nil
}

func (e *Externals) allow(prefix string, open Opener) error {
	var settings string
	if scheme, _, isURL := cutScheme(prefix); isURL && scheme != fileScheme {
		prefix, settings, _ = strings.Cut(prefix, "?")
	}
	place, err := parseLocation(prefix)
	switch {
	case err != nil:
		return err
	case place.isFile():
		key, err := realKey(place.key)
		e.files.allowed = append(e.files.allowed, key)
		return err
	case place.scheme == fileScheme:
		return errFileHost
	case place.host == "":
		return errors.New("it names no bucket")
	case open == nil:
		return fmt.Errorf("this server cannot open %s:// URLs", place.scheme)
	}
	if settings == "" && place.service() == e.rootPlace.service() {
		settings = e.root.traits.Settings
	}
	store, err := open(context.Background(), strings.TrimSuffix(place.scheme+"://"+place.host+"?"+settings, "?"))
	if err != nil {
		return err
	}
	e.opened = append(e.opened, store)
	e.buckets = append(e.buckets, bucketPrefix{place, New(externalBucket{store.driver})})
	return nil
}

// Close closes the buckets that NewExternals opened.
func (e *Externals) Close() error {
	var errs []error
	for _, store := range e.opened {
		errs = append(errs, store.Close())
	}
	return errors.Join(errs...)
}

// Resolve returns the object at a URI or bare absolute path, which need not
// exist. The error is BAD_BLOB or EXTERNAL_NOT_ALLOWED. A local file is tested
// again each time it is opened.
func (e *Externals) Resolve(_ context.Context, uri string) (Object, error) {
	place, err := parseLocation(uri)
	if err != nil {
		return Object{}, err
	}
	return e.resolve(place)
}

// ResolveUnder is Resolve for a literal object name under a base.
func (e *Externals) ResolveUnder(_ context.Context, baseURL, name string) (Object, error) {
	place, err := locateUnder(baseURL, name)
	if err != nil {
		return Object{}, err
	}
	return e.resolve(place)
}

// ResolveBase is ResolveUnder for a Lance base path (a branch, a clone, a further
// home of data files), which may also lie inside the root.
func (e *Externals) ResolveBase(_ context.Context, baseURL, name string) (Object, error) {
	place, err := locateUnder(baseURL, name)
	if err != nil {
		return Object{}, err
	}
	resolved := place
	if place.isFile() {
		if resolved.key, err = realKey(place.key); err != nil {
			return Object{}, errNotAllowed(place)
		}
	}
	// No dataset's name starts with an underscore, and the server's own files do.
	if key, inside := resolved.within(e.rootPlace); inside && strings.HasPrefix(key, "_") {
		return Object{}, errInsideRoot(place)
	} else if inside {
		return Object{e.root, key}, nil
	}
	return e.resolve(place)
}

func locateUnder(baseURL, name string) (location, error) {
	place, err := parseLocation(baseURL)
	if err != nil {
		return place, err
	}
	if name != "" && checkKey(name) != nil {
		return place, wire.Errorf(wire.ExternalNotAllowed, "%q is not a plain name under the base %s", name, place)
	}
	place.key = joinKey(place.key, name)
	return place, nil
}

func (e *Externals) resolve(place location) (Object, error) {
	if place.isFile() {
		if _, err := e.files.admit(place.key); err != nil {
			return Object{}, err
		}
		return Object{e.fileStore, place.key}, nil
	}
	var longest *bucketPrefix
	for i := range e.buckets {
		prefix := &e.buckets[i]
		if _, ok := place.within(prefix.place); ok && (longest == nil || len(prefix.place.key) > len(longest.place.key)) {
			longest = prefix
		}
	}
	if longest == nil {
		return Object{}, errNotAllowed(place)
	}
	if _, inside := place.within(e.rootPlace); inside {
		return Object{}, errInsideRoot(place)
	}
	return Object{longest.store, place.key}, nil
}

func errNotAllowed(place location) error {
	return wire.Errorf(wire.ExternalNotAllowed, "%s is not under any of the server's --allow-external prefixes", place)
}

func errInsideRoot(place location) error {
	return wire.Errorf(wire.ExternalNotAllowed, "%s is inside the server's root, where no external blob may be", place)
}
