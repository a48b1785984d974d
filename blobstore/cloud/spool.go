package cloud

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/lance-flight/lance-flight/wire"
)

const chunkBytes = 256 << 10

var (
	chunks           = sync.Pool{New: func() any { return new([chunkBytes]byte) }}
	errSpoolReleased = errors.New("the upload has ended")
)

// spoolMemory counts the chunks of all of an opener's spools.
type spoolMemory struct {
	limit int64
	used  atomic.Int64
}

// spool holds the bytes of one request until the store has them. A store takes
// parts of 5 MiB and more, so many uploads at once cannot all keep theirs in
// memory: once that is used up, the rest of a spool goes to a temporary file.
type spool struct {
	memory *spoolMemory

	// The transport may still be reading a body after its request has failed.
	mu       sync.RWMutex
	chunks   []*[chunkBytes]byte
	file     *os.File // what follows the chunks
	noFile   bool
	size     int64
	released bool
}

func (s *spool) inMemory() int64 { return int64(len(s.chunks)) * chunkBytes }

// write appends p, before anything reads the spool.
func (s *spool) write(p []byte) error {
	for len(p) > 0 {
		if s.file == nil && s.size == s.inMemory() {
			s.grow()
		}
		if s.file != nil {
			n, err := s.file.Write(p)
			s.size += int64(n)
			if err != nil {
				return wire.Errorf(wire.StoreUnavailable, "cannot hold an upload in the temporary directory: %w", errors.Unwrap(err))
			}
			return nil
		}
		n := copy(s.chunks[len(s.chunks)-1][s.size%chunkBytes:], p)
		s.size, p = s.size+int64(n), p[n:]
	}
	return nil
}

// grow adds a chunk or the file. A small object never touches the disk, and with
// no writable temporary directory nothing does.
func (s *spool) grow() {
	if s.memory.used.Add(chunkBytes) > s.memory.limit && len(s.chunks) > 0 && !s.noFile {
		if file, err := os.CreateTemp("", "lance-flight-upload-"); err == nil {
			_ = os.Remove(file.Name())
			s.file = file
			s.memory.used.Add(-chunkBytes)
			return
		}
		s.noFile = true
	}
	s.chunks = append(s.chunks, chunks.Get().(*[chunkBytes]byte))
}

func (s *spool) reader() *io.SectionReader { return io.NewSectionReader(s, 0, s.size) }

// ReadAt serves a reader, which keeps within the spool's size.
func (s *spool) ReadAt(p []byte, offset int64) (n int, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.released {
		return 0, errSpoolReleased
	}
	for n < len(p) && offset < s.inMemory() {
		copied := copy(p[n:], s.chunks[offset/chunkBytes][offset%chunkBytes:])
		n, offset = n+copied, offset+int64(copied)
	}
	if n == len(p) {
		return n, nil
	}
	read, err := s.file.ReadAt(p[n:], offset-s.inMemory())
	return n + read, err
}

func (s *spool) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory.used.Add(-s.inMemory())
	for _, chunk := range s.chunks {
		chunks.Put(chunk)
	}
	if s.file != nil {
		_ = s.file.Close()
	}
	s.chunks, s.file, s.released = nil, nil, true
}
