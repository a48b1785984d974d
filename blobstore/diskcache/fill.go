package diskcache

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"sort"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
)

const (
	// fillPatience is how long a reader waits for a disk that lags, before it leaves its bytes uncached.
	fillPatience  = 2 * time.Second
	maxPieceBytes = 1 << 20
)

// fill is bytes that were just fetched.
type fill struct {
	folder  string
	name    name
	stamp   string
	spans   []blobstore.Span
	began   time.Time
	read    *Read // set with stamp
	warming *warming
}

// records returns the objects that a segment must name to take the fill. Its own is the last.
func (f *fill) records() []objectRecord {
	now := time.Now()
	own := objectRecord{f.name, f.stamp, now}
	if f.name.store == "" {
		return []objectRecord{own}
	}
	return []objectRecord{{name{key: f.read.manifest}, f.read.manifestStamp, now}, own}
}

func (f *fill) mayBeDeleted(d *dataset) bool {
	if f.name.store == "" {
		return f.began.Before(d.lostFile)
	}
	return f.read.began.Before(d.lostVersion)
}

// appendBlocks appends a range of the spans, which have all of it, in the form of a data file.
func (f *fill) appendBlocks(to []byte, o *object, start, end int64) []byte {
	spans := f.spans[sort.Search(len(f.spans), func(i int) bool { return f.spans[i].End() > start }):]
	for ; start < end; start += blockBytes {
		block := len(to)
		for at, blockEnd := start, min(start+blockBytes, end); at < blockEnd; {
			span := spans[0]
			next := min(blockEnd, span.End())
			to = append(to, span.Data[at-span.Offset:next-span.Offset]...)
			at = next
			if at == span.End() {
				spans = spans[1:]
			}
		}
		to = binary.LittleEndian.AppendUint32(to, o.checksum(start, to[block:]))
	}
	return to
}

// keep writes as much of a fill as the policy admits. That goes to the page cache, so the reader can wait for it.
func (c *Cache) keep(ctx context.Context, f *fill) {
	var bytes int64
	for _, span := range f.spans {
		bytes += int64(len(span.Data))
	}
	c.metrics.misses.Add(float64(len(f.spans)))
	c.metrics.missBytes.Add(float64(bytes))
	var lagging <-chan time.Time
	if f.warming == nil {
		lagging = time.After(fillPatience)
	}
	select {
	case c.writing <- struct{}{}:
		defer c.endWriting()
	case <-lagging:
		return
	case <-ctx.Done():
		return
	}

	c.mu.Lock()
	d := c.dataset(f.folder)
	c.missed += bytes
	c.noteRead(d, time.Now())
	c.mu.Unlock()
	if f.mayBeDeleted(d) {
		return
	}
	err := c.write(d, f)
	if errors.Is(err, fs.ErrNotExist) { // someone has emptied the folder
		c.tidy()
		err = c.write(d, f)
	}
	if err != nil {
		c.report(err)
		c.limit.disk = c.used.disk // until the next tidying
	}
}

func (c *Cache) write(d *dataset, f *fill) error {
	if c.folder == nil {
		return nil
	}
	w := writer{Cache: c, dataset: d, fill: f, records: f.records()}
	defer w.close()
	for _, r := range w.records {
		if replaced := d.objects[r.name]; replaced != nil && replaced.stamp != r.stamp {
			c.forget(replaced)
		}
	}
	for spans := f.spans; len(spans) > 0; {
		start := spans[0].Offset
		end := start
		for ; len(spans) > 0 && spans[0].Offset == end; spans = spans[1:] {
			end = spans[0].End()
		}
		if err := w.writeRange(start, end); err != nil {
			return err
		}
	}
	return nil
}

// writer appends the pieces of one fill, and keeps the last segment open.
type writer struct {
	*Cache
	dataset *dataset
	fill    *fill
	records []objectRecord

	segment     *segment
	index, data *os.File
}

func (w *writer) close() {
	_ = w.index.Close()
	_ = w.data.Close()
}

// writeRange writes the parts of a range that are not held yet.
func (w *writer) writeRange(start, end int64) error {
	for start < end {
		from, to := start, end
		if o := w.dataset.objects[w.fill.name]; o != nil {
			from, to = o.pieces.firstGap(start, end)
		}
		w.fill.warming.add(from - start)
		to = min(to, from+maxPieceBytes, from+w.segmentBytes())
		if from < to && w.admit(w.dataset, to-from, w.fill.warming) {
			if err := w.writePiece(from, to); err != nil {
				return err
			}
			w.fill.warming.add(to - from)
		}
		start = to
	}
	return nil
}

func (w *writer) writePiece(start, end int64) error {
	s := w.tail()
	o, records := w.enter(s, start, end)
	err := w.open(s)
	if err == nil {
		_, err = w.index.Write(records)
	}
	if err == nil {
		w.buffer = w.fill.appendBlocks(w.buffer[:0], o, start, end)
		_, err = w.data.WriteAt(w.buffer, s.dataBytes)
	}
	if err != nil {
		w.drop(s) // its files may end in anything
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addPiece(s, o, start, end-start)
	s.touch(time.Now())
	return nil
}

// tail returns the segment that takes the next piece, which may have no files yet.
func (w *writer) tail() *segment {
	group := w.fill.name.group()
	s := w.dataset.tails[group]
	if s != nil && s.dataBytes < w.segmentBytes() && s.used.memory < w.limit.memory/segmentsWhenFull {
		return s
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastID++
	s = w.addSegment(w.dataset, w.lastID)
	s.group = group
	w.dataset.tails[group] = s
	return s
}

// enter makes a segment name the fill's objects, and returns what its index file needs for a piece.
func (w *writer) enter(s *segment, start, end int64) (o *object, records []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.indexBytes == 0 {
		records = appendRecord(records, headerKind, []byte(header(w.rootID)+w.dataset.folder))
	}
	for _, r := range w.records {
		o = w.dataset.objects[r.name]
		if _, named := o.numberIn(s); !named {
			o = w.addObject(s, r)
			records = appendRecord(records, objectKind, r.encode())
		}
	}
	number, _ := o.numberIn(s)
	records = appendRecord(records, pieceKind, pieceRecord{number, start, end - start}.encode())
	s.indexBytes += int64(len(records))
	return o, records
}

func (w *writer) open(s *segment) (err error) {
	if w.segment == s {
		return nil
	}
	w.close()
	w.segment = s
	flags := os.O_WRONLY
	if s.dataBytes == 0 {
		flags |= os.O_CREATE | os.O_EXCL
	}
	if w.index, err = s.folder.OpenFile(s.file(indexSuffix), flags|os.O_APPEND, fileMode); err == nil {
		w.data, err = s.folder.OpenFile(s.file(dataSuffix), flags, fileMode)
	}
	return err
}
