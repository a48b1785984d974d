package diskcache

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
)

// readBlocks is how many blocks are read from the disk at once.
const readBlocks = 32

var readBuffers = sync.Pool{New: func() any { return new([readBlocks * storedBlockBytes]byte) }}

// hit is a piece that has bytes of the span with that index.
type hit struct {
	piece
	span int
}

// locate returns, in order, the pieces of those spans that are held whole.
func (c *Cache) locate(folder string, n name, spans []blobstore.Span) (o *object, hits []hit) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.datasets[folder]
	o = d.object(n)
	if o == nil {
		return nil, nil
	}
	c.noteRead(d, now)
	for i, span := range spans {
		if !o.pieces.cover(span.Offset, span.End()) {
			continue
		}
		for p := range o.pieces.within(span.Offset, span.End()) {
			hits = append(hits, hit{p, i})
			p.segment.touch(now)
		}
	}
	return o, hits
}

// load fills spans from their hits, and returns those that had none, or a bad one.
func (c *Cache) load(o *object, spans []blobstore.Span, hits []hit, w *warming) (missing []blobstore.Span) {
	r := pieceReader{object: o, buffer: readBuffers.Get().(*[readBlocks * storedBlockBytes]byte)}
	defer r.close()
	var bytes int64
	for i, span := range spans {
		whole := len(hits) > 0 && hits[0].span == i
		for ; len(hits) > 0 && hits[0].span == i; hits = hits[1:] {
			if err := r.read(hits[0].piece, span); err != nil {
				c.discard(hits[0].segment, err)
				whole = false
			}
		}
		if whole {
			bytes += int64(len(span.Data))
		} else {
			missing = append(missing, span)
		}
	}
	c.metrics.hits.Add(float64(len(spans) - len(missing)))
	c.metrics.hitBytes.Add(float64(bytes))
	w.add(bytes)
	return missing
}

// discard drops a segment that could not be read, unless that was because it had just been dropped.
func (c *Cache) discard(s *segment, cause error) {
	defer c.beginWriting()()
	if !s.isDropped() {
		c.report(cause)
		c.drop(s)
	}
}

// pieceReader reads pieces of one object, and keeps the last segment open.
type pieceReader struct {
	object  *object
	buffer  *[readBlocks * storedBlockBytes]byte
	segment *segment
	file    *os.File
}

func (r *pieceReader) close() {
	_ = r.file.Close()
	readBuffers.Put(r.buffer)
}

// read copies to a span what a piece has of it.
func (r *pieceReader) read(p piece, to blobstore.Span) (err error) {
	if r.segment != p.segment || r.file == nil {
		_ = r.file.Close()
		r.segment = p.segment
		if r.file, err = p.segment.folder.Open(p.segment.file(dataSuffix)); err != nil {
			return err
		}
	}
	// Both count from the piece's start, and lie on the edges of blocks.
	at := max(to.Offset-p.offset, 0) / blockBytes * blockBytes
	end := min((to.End()-p.offset+blockBytes-1)/blockBytes*blockBytes, int64(p.length))
	for at < end {
		stored := r.buffer[:storedBytes(min(end-at, readBlocks*blockBytes))]
		if _, err := r.file.ReadAt(stored, int64(p.position)+storedBytes(at)); err != nil {
			return fmt.Errorf("reading %s: %w", r.file.Name(), err)
		}
		for ; len(stored) > 0; at += blockBytes {
			size := min(len(stored)-crc32.Size, blockBytes)
			offset := p.offset + at
			if binary.LittleEndian.Uint32(stored[size:]) != r.object.checksum(offset, stored[:size]) {
				return fmt.Errorf("%s has a block with a wrong checksum", r.file.Name())
			}
			copy(to.Data[max(offset-to.Offset, 0):], stored[max(to.Offset-offset, 0):size])
			stored = stored[size+crc32.Size:]
		}
	}
	return nil
}
