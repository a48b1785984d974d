package auth

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"
)

const recheckInterval = 100 * time.Millisecond

// reloading is a value parsed from files that may be replaced while the server
// runs. It compares contents when it is used, which needs no goroutine and
// sees edits, renames and swapped symlinks alike.
type reloading[T any] struct {
	paths  []string
	parse  func(contents [][]byte) (T, error)
	logger *slog.Logger

	mu        sync.Mutex
	value     T
	contents  [][]byte
	checked   time.Time
	complaint string
}

func newReloading[T any](logger *slog.Logger, parse func([][]byte) (T, error), paths ...string) (*reloading[T], error) {
	r := &reloading[T]{paths: paths, parse: parse, logger: logger}
	if _, err := r.load(); err != nil {
		return nil, err
	}
	return r, nil
}

// current returns the last value that parsed: a half-written file must not lock everyone out.
func (r *reloading[T]) current() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checked) < recheckInterval {
		return r.value
	}
	changed, err := r.load()
	switch {
	case err != nil && err.Error() != r.complaint:
		r.complaint = err.Error()
		r.logger.Error("keeping the previous version of a changed file", "error", err)
	case err == nil && changed:
		r.complaint = ""
		r.logger.Info("reloaded", "files", r.paths)
	}
	return r.value
}

func (r *reloading[T]) load() (changed bool, err error) {
	r.checked = time.Now()
	contents := make([][]byte, len(r.paths))
	for i, path := range r.paths {
		if contents[i], err = os.ReadFile(path); err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(contents, r.contents, bytes.Equal) {
		return false, nil
	}
	value, err := r.parse(contents)
	if err != nil {
		return false, fmt.Errorf("%s: %w", r.paths[0], err)
	}
	r.value, r.contents = value, contents
	return true, nil
}
