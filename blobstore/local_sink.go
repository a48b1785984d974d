package blobstore

import (
	"context"
	"errors"
	"os"
	"sync"
)

const (
	gatherBytes    = 256 << 10
	directBytes    = 64 << 10 // a write this large skips the gathering buffer
	writeBackBytes = 2 << 20
)

var gatherBuffers = sync.Pool{New: func() any { return new([gatherBytes]byte) }}

// fileSink writes a file under its final name. Nothing refers to that name until
// the file is durable, so it needs no temporary one.
type fileSink struct {
	store *local
	key   string
	file  *os.File

	gather   *[gatherBytes]byte // nil until the first small write
	gathered int

	written int64 // bytes handed to the file system
	started int64 // of those, the ones on their way to the disk
}

func (l *local) Create(_ context.Context, key string) (Sink, error) {
	file, err := l.createFile(key)
	if err != nil {
		l.pruneAbove(key)
		return nil, l.classifyWrite(key, err)
	}
	return &fileSink{store: l, key: key, file: file}, nil
}

func (s *fileSink) Write(p []byte) (int, error) {
	if err := s.accept(p); err != nil {
		return 0, s.store.classifyWrite(s.key, err)
	}
	return len(p), nil
}

func (s *fileSink) accept(p []byte) error {
	if len(p) >= directBytes {
		if err := s.flush(); err != nil {
			return err
		}
		return s.write(p)
	}
	if s.gather == nil {
		s.gather = gatherBuffers.Get().(*[gatherBytes]byte)
	}
	n := copy(s.gather[s.gathered:], p)
	if s.gathered += n; s.gathered < gatherBytes {
		return nil
	}
	err := s.flush()
	s.gathered = copy(s.gather[:], p[n:])
	return err
}

func (s *fileSink) flush() error {
	if s.gathered == 0 {
		return nil
	}
	gathered := s.gather[:s.gathered]
	s.gathered = 0
	return s.write(gathered)
}

// write also starts the disk on each full stretch, so that Commit has little to
// wait for. Stretches are aligned, so no page is sent and then written again.
func (s *fileSink) write(p []byte) error {
	if _, err := s.file.Write(p); err != nil {
		return err
	}
	s.written += int64(len(p))
	if full := s.written - s.written%writeBackBytes; full > s.started {
		startWriteBack(s.file, s.started, full-s.started)
		s.started = full
	}
	return nil
}

func (s *fileSink) Commit() error {
	err := s.flush()
	if err == nil {
		err = syncData(s.file)
	}
	if err = errors.Join(err, s.close()); err == nil {
		dir, _ := splitKey(s.key)
		err = s.store.syncNames(dir)
	}
	return s.store.classifyWrite(s.key, err)
}

func (s *fileSink) Abort() {
	_ = s.close()
	s.store.discard(s.key)
}

func (s *fileSink) close() error {
	if s.gather != nil {
		gatherBuffers.Put(s.gather)
		s.gather = nil
	}
	return s.file.Close()
}
