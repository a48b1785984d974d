package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lance-flight/lance-flight/internal/location"
	"github.com/lance-flight/lance-flight/wire"
)

// local keeps objects as the files of a directory. Every path goes through
// os.Root, so no symlink leads out.
type local struct {
	fileReader
	root       *os.Root
	dir        *os.File // the same folder, for quickOpen and quickStat
	url        string
	errEscapes error // os.Root's refusal, which package os does not export
	durable    durableDirs
	// shared is set unless the file system is known to be this machine's alone. One that is shared, such as NFS, may
	// answer from cached attributes until a folder is opened, as os.Root opens each on its way.
	shared bool
}

// OpenLocal returns the store in a directory, which it creates if need be.
// Writing needs a file system with hard links.
func OpenLocal(dir string) (*Store, error) {
	if dir == "" {
		return nil, errors.New("the root directory has no name")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := makeRootDir(dir); err != nil {
		return nil, fmt.Errorf("cannot use %s as the root: %w", dir, err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as the root: %w", dir, err)
	}
	opened, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use %s as the root: %w", dir, err), root.Close())
	}
	_, escapes := root.Lstat("..")
	place := location.Location{Scheme: location.FileScheme, Key: location.KeyOfPath(dir)}
	l := &local{
		root: root, dir: opened, url: place.FolderURL(), errEscapes: errors.Unwrap(escapes), shared: isShared(opened),
	}
	l.open = l.openFile
	return New(l), nil
}

// makeRootDir is os.MkdirAll, durably.
func makeRootDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeRootDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncAndClose(os.Open(parent))
}

func (l *local) Traits() Traits { return Traits{URL: l.url, Directories: l} }

func (l *local) Close() error { return errors.Join(l.dir.Close(), l.root.Close()) }

// classify turns a file system's error about key into one that callers act on.
func (l *local) classify(key string, err error) error {
	if err != nil && errors.Is(err, l.errEscapes) {
		return wire.Errorf(wire.Forbidden, "%s leads out of the root through a symbolic link", key)
	}
	return classifyFileError(key, err, wire.Forbidden)
}

// classifyFileError names key and the cause, and never the path of the root.
func classifyFileError(key string, err error, denied wire.Reason) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		err = errno
	}
	switch {
	case err == nil:
		return nil
	case isAbsent(err):
		return fmt.Errorf("%s: %w", key, ErrNotFound)
	case errors.Is(err, errNotRegular), errno == syscall.ENXIO:
		return fmt.Errorf("%s is not a regular file: %w", key, ErrNotFound)
	case errno == syscall.EEXIST:
		return fmt.Errorf("%s: %w", key, ErrExists)
	case errno == syscall.ENOSPC, errno == syscall.EDQUOT:
		return wire.Errorf(wire.StoreUnavailable, "the disk is full: %s: %w", key, err)
	case errors.Is(err, fs.ErrPermission), errno == syscall.EROFS, errno == syscall.ELOOP:
		return wire.Errorf(denied, "%w: %s: %w", ErrDenied, key, err)
	case errno == syscall.ENAMETOOLONG:
		return wire.Errorf(wire.BadRequest, "%.200s: %w", key, err)
	}
	return wire.Errorf(wire.StoreUnavailable, "%s: %w", key, err)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (l *local) openFile(key string) (*fileSource, error) {
	var file *os.File
	if !l.shared {
		file = quickOpen(l.dir, key)
	}
	if file == nil {
		var err error
		if file, err = l.root.OpenFile(key, readFlags, 0); err != nil {
			return nil, l.classify(key, err)
		}
	}
	source, err := newFileSource(file, key, true)
	return source, l.classify(key, err)
}

// stat is on the way of every call, which looks for the latest version with three of them.
func (l *local) stat(key string) (fs.FileInfo, error) {
	if !l.shared {
		if stat, err := quickStat(l.dir, key); err == nil || isAbsent(err) {
			return stat, err
		}
	}
	return l.root.Stat(key)
}

func (l *local) Stat(_ context.Context, key string) (Info, error) {
	stat, err := l.stat(key)
	if err == nil && !stat.Mode().IsRegular() {
		err = errNotRegular
	}
	if err != nil {
		return Info{}, l.classify(key, err)
	}
	return fileInfo(key, stat), nil
}

func (l *local) StatDir(dir string) (Info, bool) {
	if l.shared {
		return Info{}, false
	}
	stat, err := l.stat(dirName(dir))
	if err != nil {
		return Info{}, false
	}
	changed := changeTime(stat)
	return Info{Key: dir, Modified: changed, Stamp: fileStamp(stat, changed)}, true
}

// dirName spells a folder's key as os.Root takes it.
func dirName(dir string) string {
	if dir == "" {
		return "."
	}
	return dir
}
