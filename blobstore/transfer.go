package blobstore

import (
	"context"
	"fmt"
	"sort"
	"sync"
)

// gapBytes is the size of the buffer that unwanted bytes are read into.
const gapBytes = 32 << 10

// Span is the memory that wants an object's bytes from Offset on.
type Span struct {
	Offset int64
	Data   []byte
}

// End is the offset after the span's last byte.
func (s Span) End() int64 { return s.Offset + int64(len(s.Data)) }

// transfer runs one goroutine's requests, one after another. Each wanted byte goes
// from the store straight to the first buffer that wants it.
type transfer struct {
	reading *Reading
	source  *cachedSource // kept between requests, which come sorted by object

	spans   []Span // in order, not overlapping
	repeats []Span // parts of the above that another buffer wants too
	vectors [][]byte
	gap     *[gapBytes]byte

	requests, bytesRead int64
}

var transfers = sync.Pool{New: func() any { return new(transfer) }}

func newTransfer(r *Reading) *transfer {
	t := transfers.Get().(*transfer)
	t.reading = r
	return t
}

func (t *transfer) close() {
	t.dropSource()
	t.reading.scheduler.requests.Add(float64(t.requests))
	t.reading.scheduler.bytesRead.Add(float64(t.bytesRead))
	t.reading, t.requests, t.bytesRead = nil, 0, 0
	transfers.Put(t)
}

func (t *transfer) dropSource() {
	if t.source != nil {
		t.reading.scheduler.sources.release(t.source)
		t.source = nil
	}
}

// run fills a request's pieces up to the offset that it returns, which is the
// request's end unless there is an error.
func (t *transfer) run(ctx context.Context, req *request) (end int64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			end, err = req.start, fmt.Errorf("reading %s panicked: %v", req.object.Key, cause)
		}
		clear(t.spans)
		clear(t.repeats)
		clear(t.vectors)
		t.spans, t.repeats, t.vectors = t.spans[:0], t.repeats[:0], t.vectors[:0]
	}()
	covered := req.start
	for _, p := range req.pieces {
		data := t.reading.slots[p.group].buffer.Bytes()[p.at : p.at+p.length]
		repeated := min(max(covered-p.offset, 0), p.length)
		if repeated > 0 {
			t.repeats = append(t.repeats, Span{p.offset, data[:repeated]})
		}
		if repeated < p.length {
			t.spans = append(t.spans, Span{p.offset + repeated, data[repeated:]})
			covered = p.end()
		}
	}
	switch {
	case req.cached:
		end, err = t.readCached(ctx, *req.object, t.spans)
	case req.object.Store.profile.sharedReads > 0:
		end, err = t.readShared(ctx, *req.object, t.spans)
	default:
		end, err = t.read(ctx, *req.object, t.spans)
	}
	for _, repeat := range t.repeats {
		copyFromSpans(repeat, t.spans)
	}
	return end, err
}

// read fills spans with one store request, up to the offset that it returns.
func (t *transfer) read(ctx context.Context, object Object, spans []Span) (end int64, err error) {
	start := spans[0].Offset
	if t.source == nil || t.source.object != object {
		t.dropSource()
		if t.source, err = t.reading.scheduler.sources.acquire(ctx, object); err != nil {
			return start, err
		}
	}
	t.vectors = t.vectors[:0]
	at := start
	for _, s := range spans {
		for ; at < s.Offset; at += min(s.Offset-at, gapBytes) {
			if t.gap == nil {
				t.gap = new([gapBytes]byte)
			}
			t.vectors = append(t.vectors, t.gap[:min(s.Offset-at, gapBytes)])
		}
		t.addVector(s.Data)
		at = s.End()
	}
	object.Store.rangedReads.Inc()
	read, err := t.source.ReadAt(ctx, t.vectors, start)
	t.requests++
	t.bytesRead += read
	return start + read, err
}

// addVector joins data to the last vector if it follows it in memory, as
// neighbours in a file and in a batch do.
func (t *transfer) addVector(data []byte) {
	if n := len(t.vectors); n > 0 {
		last := t.vectors[n-1]
		if joined := len(last) + len(data); joined <= cap(last) && &last[:joined][len(last)] == &data[0] {
			t.vectors[n-1] = last[:joined]
			return
		}
	}
	t.vectors = append(t.vectors, data)
}

// findSpan returns the index of the first span that ends after offset.
func findSpan(spans []Span, offset int64) int {
	return sort.Search(len(spans), func(i int) bool { return spans[i].End() > offset })
}

// copyFromSpans fills to from spans, which hold all of its bytes.
func copyFromSpans(to Span, spans []Span) {
	for i := findSpan(spans, to.Offset); len(to.Data) > 0; i++ {
		n := copy(to.Data, spans[i].Data[to.Offset-spans[i].Offset:])
		to = Span{to.Offset + int64(n), to.Data[n:]}
	}
}
