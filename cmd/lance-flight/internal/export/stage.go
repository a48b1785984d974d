package export

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	// recordName is the file that lists a whole export.
	recordName = ".lance-flight-export"
	// stagePrefix starts the name of the hidden folder in which an export is written.
	stagePrefix = ".unfinished-export-"
)

// stage is where an export waits until it is whole: beside an absent target, which it then becomes, or inside an empty
// one, which may be a mount point.
type stage struct {
	target, path string
	inside       bool
	root         *os.Root
	// files holds those that have not got their names yet.
	files []*file
}

// newStage checks the target, and makes nothing.
func newStage(target string, note func(string, ...any)) (*stage, error) {
	s := &stage{target: filepath.Clean(target), inside: true}
	home := s.target
	entries, err := os.ReadDir(home)
	if errors.Is(err, fs.ErrNotExist) {
		s.inside = false
		home = filepath.Dir(home)
		entries, _ = os.ReadDir(home) // Only to find what earlier exports left.
	} else if err != nil {
		return nil, wire.Errorf(wire.BadRequest, "%v; export to a new or an empty folder", err)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagePrefix) {
			note("%s is of an export that is running or was killed; remove it if none is running",
				filepath.Join(home, entry.Name()))
		} else if s.inside && entry.Name() != "lost+found" {
			return nil, s.taken()
		}
	}
	s.path = filepath.Join(home, stagePrefix+rand.Text())
	return s, nil
}

func (s *stage) taken() error {
	return wire.Errorf(wire.BadRequest, "%s is not empty; export to a new folder, or remove it first", s.target)
}

func (s *stage) open() (err error) {
	if err := os.MkdirAll(s.path, 0o777); err != nil {
		return err
	}
	s.root, err = os.OpenRoot(s.path)
	return err
}

// discard removes whatever was not published.
func (s *stage) discard() {
	for _, f := range s.files {
		_ = f.handle.Close()
	}
	_ = s.root.Close()
	_ = os.RemoveAll(s.path)
}

// file is a shard or a table. It has a name that no reader looks for until the export is whole.
type file struct {
	handle *os.File
	out    *bufio.Writer
	size   int64
	// name is its path from the target.
	temporary, name string
}

func (s *stage) create(name string) (*file, error) {
	f := &file{temporary: fmt.Sprintf(".%d.partial", len(s.files)), name: name}
	var err error
	if f.handle, err = s.root.Create(f.temporary); err != nil {
		return nil, err
	}
	f.out = bufio.NewWriterSize(f.handle, 256<<10)
	s.files = append(s.files, f)
	return f, nil
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.out.Write(p)
	f.size += int64(n)
	return n, err
}

func (f *file) finish() error {
	err := f.out.Flush()
	f.out = nil
	if err != nil {
		return err
	}
	return errors.Join(f.handle.Sync(), f.handle.Close())
}

func (s *stage) writeJSON(name string, value any) error {
	f, err := s.create(name)
	if err != nil {
		return err
	}
	if err := json.NewEncoder(f).Encode(value); err != nil {
		return err
	}
	return f.finish()
}

func (s *stage) publish(record Result) error {
	if err := s.writeJSON(recordName, record); err != nil {
		return err
	}
	for _, f := range s.files {
		if err := s.root.MkdirAll(path.Dir(f.name), 0o777); err != nil {
			return err
		}
		if err := s.root.Rename(f.temporary, f.name); err != nil {
			return err
		}
	}
	if err := s.root.Close(); err != nil {
		return err
	}
	if s.inside {
		return s.moveUp()
	}
	err := os.Rename(s.path, s.target)
	if errors.Is(err, fs.ErrExist) {
		return s.taken()
	}
	return err
}

// moveUp first takes the record's name, which only one of two exports can.
func (s *stage) moveUp() error {
	if _, err := newStage(s.target, func(string, ...any) {}); err != nil {
		return err
	}
	claim, err := os.OpenFile(filepath.Join(s.target, recordName), os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return s.taken()
	}
	if err != nil {
		return err
	}
	_ = claim.Close()
	entries, err := os.ReadDir(s.path)
	for i := 0; err == nil && i < len(entries); i++ {
		err = os.Rename(filepath.Join(s.path, entries[i].Name()), filepath.Join(s.target, entries[i].Name()))
	}
	return err
}
