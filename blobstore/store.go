package blobstore

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lance-flight/lance-flight/internal/fair"
	"github.com/lance-flight/lance-flight/internal/location"
	"github.com/lance-flight/lance-flight/wire"
)

// maxGetBytes bounds an object that is read whole: a manifest, an index of row ids.
const maxGetBytes = 512 << 20

// A folder's stamp is settled once its last change is safely more than one tick
// of the file system's clock ago.
const (
	fineClockSettles   = 50 * time.Millisecond
	coarseClockSettles = 3 * time.Second
)

// Store holds objects by key. It is safe for concurrent use.
type Store struct {
	driver    Driver
	traits    Traits
	profile   Profile
	readSlots *fair.Semaphore // one for each shared read in progress

	requests    *prometheus.CounterVec
	rangedReads prometheus.Counter // one of requests, which is too frequent to look up
}

// Info describes an object, or in a listing a folder, whose key ends in a slash.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time
	// Stamp changes when the object is replaced. Get, Stat and List agree on it.
	Stamp string
	// Encoded is set by Stat for an object with a Content-Encoding, which a plain download undoes.
	Encoded bool
}

// ListOptions shape a listing.
type ListOptions struct {
	// Recursive lists every object below the folder, and no folders.
	Recursive bool
	// Limit, unless zero, keeps only the first entries.
	Limit int
	// NamesOnly lets the store leave out all but Key, where that is cheaper.
	NamesOnly bool
	// Cursor, if set, asks a bucket for one page, in its own order, and is moved to the next. It is empty before the
	// first page and after the last.
	Cursor *string
}

// Opener opens the bucket that a URL names, without contacting it.
type Opener = func(ctx context.Context, url string) (*Store, error)

// New returns the store that a driver keeps.
func New(driver Driver) *Store {
	s := &Store{driver: driver, traits: driver.Traits()}
	s.profile = profileOf(s.traits)
	s.readSlots = fair.NewSemaphore(s.profile.sharedReads)
	s.requests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "lance_flight_store_requests_total", Help: "Requests to the root store, not counting retries.",
	}, []string{"operation"})
	s.rangedReads = s.requests.WithLabelValues("read")
	return s
}

// RegisterMetrics publishes the store's request counts, from zero. Call it once, for the root.
func (s *Store) RegisterMetrics(registerer prometheus.Registerer) {
	for _, operation := range []string{"get", "stat", "put", "create", "copy", "list", "delete"} {
		s.requests.WithLabelValues(operation)
	}
	registerer.MustRegister(s.requests)
}

// Open opens a server's root: a directory (as a path or a file:// URL), mem://,
// or a bucket URL, which it hands to open. It lists the bucket once, so that a
// wrong name or credential is known at start-up.
func Open(ctx context.Context, root string, open Opener) (*Store, error) {
	scheme, _, isURL := location.CutScheme(root)
	switch {
	case !isURL || !strings.HasPrefix(root[len(scheme):], ":/"):
		return OpenLocal(root)
	case scheme == "mem" || scheme == "memory":
		return OpenMemory(), nil
	case scheme == location.FileScheme:
		place, err := location.Parse(root)
		if err != nil {
			return nil, err
		}
		if !place.IsFile() {
			return nil, fmt.Errorf("the root %s: %w", root, location.ErrFileHost)
		}
		return OpenLocal("/" + place.Key)
	case open == nil:
		return nil, fmt.Errorf("this server cannot open %s:// roots", scheme)
	}
	store, err := open(ctx, root)
	if err != nil {
		return nil, err
	}
	if _, err := store.List(ctx, "", ListOptions{Limit: 1, NamesOnly: true}); err != nil {
		_ = store.Close()
		return nil, fmt.Errorf("cannot use %s as the root: %w", store.URL(), err)
	}
	return store, nil
}

// Driver returns the store's driver, for a caller that wraps it.
func (s *Store) Driver() Driver { return s.driver }

// URL is the address of the store's top. It ends in a slash and holds no settings.
func (s *Store) URL() string { return s.traits.URL }

// IsLocal reports whether the store is a file system.
func (s *Store) IsLocal() bool { return s.traits.Directories != nil }

// Close frees the store's descriptors and connections.
func (s *Store) Close() error { return s.driver.Close() }

// begin is what every operation on a key does first.
func (s *Store) begin(ctx context.Context, operation, key string) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	s.requests.WithLabelValues(operation).Inc()
	return ctx.Err()
}

// Get reads a whole object that is small enough to hold in memory.
func (s *Store) Get(ctx context.Context, key string) ([]byte, Info, error) {
	if err := s.begin(ctx, "get", key); err != nil {
		return nil, Info{}, err
	}
	return s.driver.Get(ctx, key, maxGetBytes)
}

// Stat describes an object.
func (s *Store) Stat(ctx context.Context, key string) (Info, error) {
	if err := s.begin(ctx, "stat", key); err != nil {
		return Info{}, err
	}
	return s.driver.Stat(ctx, key)
}

// Put creates or replaces an object, atomically and durably.
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	return s.put(ctx, key, data, Replace)
}

// PutHint is Put for an object that a crash may lose or leave empty.
func (s *Store) PutHint(ctx context.Context, key string, data []byte) error {
	return s.put(ctx, key, data, Hint)
}

// PutIfAbsent creates an object atomically and durably, or returns ErrExists.
// After any error the object may be there all the same, so read it back.
func (s *Store) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	return s.put(ctx, key, data, IfAbsent)
}

func (s *Store) put(ctx context.Context, key string, data []byte, mode PutMode) error {
	if err := s.begin(ctx, "put", key); err != nil {
		return err
	}
	return s.driver.Put(ctx, key, data, mode)
}

// Create starts a streamed object under a key that nobody else uses. On disk
// the object is visible while it grows, so refer to it only after Close.
func (s *Store) Create(ctx context.Context, key string) (*Writer, error) {
	if err := s.begin(ctx, "create", key); err != nil {
		return nil, err
	}
	sink, err := s.driver.Create(ctx, key)
	if err != nil {
		return nil, err
	}
	return &Writer{ctx: ctx, sink: sink}, nil
}

// Copy durably copies an object to a key that nobody else uses. Where the store
// allows it, the bytes do not pass through this process.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	if err := CheckKey(from); err != nil {
		return err
	}
	if err := s.begin(ctx, "copy", to); err != nil {
		return err
	}
	return s.driver.Copy(ctx, from, to)
}

// List returns what a folder holds, with whole keys, sorted by key. An absent
// folder is empty, and "" is the top of the store.
func (s *Store) List(ctx context.Context, dir string, options ListOptions) ([]Info, error) {
	dir, err := checkDir(dir)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.requests.WithLabelValues("list").Inc()
	return s.driver.List(ctx, dir, options)
}

// Delete removes an object, if it is there, and the folders that it leaves empty.
func (s *Store) Delete(ctx context.Context, key string) error {
	if err := s.begin(ctx, "delete", key); err != nil {
		return err
	}
	return s.driver.Delete(ctx, key)
}

// DeleteTree removes a folder and everything below it. It is not atomic.
func (s *Store) DeleteTree(ctx context.Context, dir string) error {
	dir = strings.TrimSuffix(dir, "/")
	if dir == "" {
		return wire.Errorf(wire.Forbidden, "refusing to delete the whole store")
	}
	if err := s.begin(ctx, "delete", dir); err != nil {
		return err
	}
	return s.driver.DeleteTree(ctx, dir)
}

// SweepTemporary removes what crashed writers left below a folder and no listing
// shows: temporary files and unfinished multipart uploads.
func (s *Store) SweepTemporary(ctx context.Context, dir string, olderThan time.Time) error {
	dir, err := checkDir(dir)
	if err != nil {
		return err
	}
	return s.driver.SweepTemporary(ctx, dir, olderThan)
}

// DirStamp returns a value that changes whenever a local folder gains or loses an
// entry. Only a settled stamp may be trusted: a folder changed a moment ago can
// change again within one tick of the file system's clock. Other stores, and
// absent folders, are never settled.
func (s *Store) DirStamp(dir string) (stamp string, settled bool) {
	// The clock is read first, so a pause before the look cannot age the stamp.
	now := time.Now()
	info, ok := s.statDir(dir)
	settles := fineClockSettles
	if info.Modified.Nanosecond() == 0 {
		settles = coarseClockSettles
	}
	return info.Stamp, ok && now.Sub(info.Modified) > settles
}

// DirChanged returns when a local folder last gained or lost an entry, by the
// file system's clock. It is false for other stores and absent folders.
func (s *Store) DirChanged(dir string) (time.Time, bool) {
	info, ok := s.statDir(dir)
	return info.Modified, ok
}

func (s *Store) statDir(dir string) (Info, bool) {
	dir, err := checkDir(dir)
	if err != nil || !s.IsLocal() {
		return Info{}, false
	}
	return s.traits.Directories.StatDir(dir)
}

// Sync makes a folder's entries durable, for a caller that vouches for what another has put there, or has deleted.
func (s *Store) Sync(dir string) error {
	dir, err := checkDir(dir)
	if err != nil || !s.IsLocal() {
		return err
	}
	return s.traits.Directories.SyncDir(dir)
}

// Object names one object of one store. It is comparable.
type Object struct {
	Store *Store
	Key   string
}

// URL is the object's percent-encoded address, such as s3://bucket/a%20b.
func (o Object) URL() string {
	return o.Store.traits.URL + location.Escape(o.Key)
}

// Presign returns a URL that opens the whole object to anyone until ttl has
// passed, and serves it as contentType unless that is empty. It returns
// ErrCannotSign where the store has no such URLs, or none that is sure to last that long.
func (o Object) Presign(ctx context.Context, ttl time.Duration, contentType string) (string, error) {
	if err := CheckKey(o.Key); err != nil {
		return "", err
	}
	return o.Store.driver.Presign(ctx, o.Key, ttl, contentType)
}

// CanPresign reports whether Presign is worth trying: only a bucket has URLs of its own.
func (s *Store) CanPresign() bool { return s.profile.presigns }
