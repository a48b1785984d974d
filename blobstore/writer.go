package blobstore

import (
	"context"
	"errors"
	"hash/crc32"
)

var (
	castagnoli     = crc32.MakeTable(crc32.Castagnoli)
	errWriterEnded = errors.New("the object's writer is closed")
)

// checksumStride is how much is summed and then written at a time, so that the
// write finds the bytes in the processor's cache.
const checksumStride = 256 << 10

// Writer streams one new object. It gathers small writes itself, and keeps no
// slice that it is given. After any error the object is gone. It is not safe for
// concurrent use.
type Writer struct {
	ctx  context.Context
	sink Sink
	size int64
	crc  uint32
	err  error // set once the writer has ended
}

// Write appends to the object.
func (w *Writer) Write(p []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	for written := 0; written < len(p); {
		stride := p[written:min(len(p), written+checksumStride)]
		w.crc = crc32.Update(w.crc, castagnoli, stride)
		if _, err := w.sink.Write(stride); err != nil {
			w.fail(err)
			return written, err
		}
		written += len(stride)
		w.size += int64(len(stride))
	}
	return len(p), nil
}

// Close makes the object complete and durable.
func (w *Writer) Close() error {
	if w.err != nil {
		return w.err
	}
	err := w.ctx.Err()
	if err == nil {
		err = w.sink.Commit()
	}
	if err != nil {
		w.fail(err)
		return err
	}
	w.err = errWriterEnded
	return nil
}

// Abort leaves nothing of the object, also once the context has ended. After
// Close it does nothing, so it can be deferred.
func (w *Writer) Abort() {
	if w.err == nil {
		w.fail(errWriterEnded)
	}
}

func (w *Writer) fail(err error) {
	w.err = err
	w.sink.Abort()
}

// Size is the number of bytes written so far.
func (w *Writer) Size() int64 { return w.size }

// CRC32C is the Castagnoli checksum of the bytes written so far.
func (w *Writer) CRC32C() uint32 { return w.crc }
