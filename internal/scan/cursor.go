package scan

import (
	"context"
	"math"
	"sort"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// cursor yields the selected rows in output order.
type cursor interface {
	// next returns from one to maxRows rows, or none at the end.
	next(ctx context.Context, maxRows int64) ([]Span, error)
	// exhausted is true if next is sure to return nothing more.
	exhausted() bool
}

func (q *spanQueue) next(_ context.Context, maxRows int64) ([]Span, error) {
	return q.take(maxRows), nil
}

func (q *spanQueue) exhausted() bool { return len(*q) == 0 }

// newCursor returns the rows that a request selects, after its offset and within its limit.
func (t *Table) newCursor(ctx context.Context, account *blobstore.Account, request *wire.ReadRequest) (cursor, error) {
	offset, limit := rowCount(request.Offset, 0), rowCount(request.Limit, math.MaxInt64)
	if request.Listed() != nil {
		spans, err := t.listedRows(ctx, &request.Selector)
		queue := spanQueue(spans)
		queue.take(offset)
		return new(spanQueue(queue.take(limit))), err
	}
	live := t.liveRows(request.Part)
	if request.Filter == nil && request.Part == nil {
		return &window{source: live, left: limit}, live.seekIndex(ctx, uint64(offset))
	}
	if request.Filter == nil {
		return &window{source: live, skip: offset, left: limit}, nil
	}
	filtered, err := t.newFilter(account, *request.Filter, live)
	return &window{source: filtered, skip: offset, left: limit}, err
}

func rowCount(setting *uint64, otherwise int64) int64 {
	if setting == nil {
		return otherwise
	}
	return int64(min(*setting, math.MaxInt64))
}

// Select returns all the rows that a selector chooses, in its order.
func (t *Table) Select(ctx context.Context, selector wire.Selector) ([]Span, error) {
	if err := selector.Check(); err != nil {
		return nil, err
	}
	return t.selectRows(ctx, &wire.ReadRequest{Selector: selector})
}

func (t *Table) selectRows(ctx context.Context, request *wire.ReadRequest) ([]Span, error) {
	account := t.engine.Budget.NewAccount()
	defer account.Close()
	rows, err := t.newCursor(ctx, account, request)
	var all []Span
	for err == nil && !rows.exhausted() {
		var spans []Span
		spans, err = rows.next(ctx, math.MaxInt64)
		all = append(all, spans...)
	}
	return all, err
}

// liveCursor walks the rows that are not deleted, from one place up to another.
type liveCursor struct {
	table   *Table
	at, end position
}

type position struct {
	fragment int
	offset   uint32
}

func (t *Table) liveRows(part *wire.Part) *liveCursor {
	c := &liveCursor{table: t, end: position{fragment: len(t.Manifest.Fragments)}}
	if part != nil {
		if c.at = t.positionOf(lance.RowAddr(part.From)); part.To != nil {
			c.end = t.positionOf(lance.RowAddr(*part.To))
		}
	}
	return c
}

// positionOf returns the place of the first row at or after an address.
func (t *Table) positionOf(address lance.RowAddr) position {
	fragments := t.Manifest.Fragments
	i := sort.Search(len(fragments), func(i int) bool { return fragments[i].ID >= address.Fragment() })
	if i == len(fragments) || fragments[i].ID != address.Fragment() {
		return position{fragment: i}
	}
	return position{i, min(address.Offset(), t.whole(i).End)}
}

// seekIndex moves to a live row without visiting the fragments before it.
func (c *liveCursor) seekIndex(ctx context.Context, index uint64) error {
	fragment, offset, found := c.table.findIndex(index)
	if !found {
		c.at = c.end
		return nil
	}
	deleted, err := c.table.Deleted(ctx, &c.table.Manifest.Fragments[fragment])
	c.at = position{int(fragment), liveOffset(deleted, offset)}
	return err
}

func (c *liveCursor) exhausted() bool {
	return c.at.fragment > c.end.fragment || (c.at.fragment == c.end.fragment && c.at.offset >= c.end.offset)
}

// maxFragmentsAhead bounds the files that one step opens, where fragments are tiny.
const maxFragmentsAhead = 512

func (c *liveCursor) next(ctx context.Context, maxRows int64) (spans []Span, err error) {
	for len(spans) == 0 && !c.exhausted() && err == nil {
		spans, err = c.step(ctx, maxRows)
	}
	return spans, err
}

func (c *liveCursor) step(ctx context.Context, maxRows int64) ([]Span, error) {
	fragments := c.table.Manifest.Fragments
	var ahead []int32
	for i, rows := c.at.fragment, -int64(c.at.offset); i <= c.end.fragment && i < len(fragments) && rows < maxRows && len(ahead) < maxFragmentsAhead; i++ {
		ahead, rows = append(ahead, int32(i)), rows+int64(fragments[i].LiveRows())
	}
	deleted, err := c.table.deletedOf(ctx, ahead)
	if err != nil {
		return nil, err
	}
	var spans []Span
	for _, fragment := range ahead {
		within := c.table.whole(int(fragment))
		physicalEnd, before := within.End, len(spans)
		if within.Start = c.at.offset; c.at.fragment == c.end.fragment {
			within.End = c.end.offset
		}
		spans, c.at.offset = appendLive(spans, within, deleted[fragment], maxRows)
		if maxRows -= countRows(spans[before:]); c.at.offset < physicalEnd {
			break
		}
		c.at = position{fragment: c.at.fragment + 1}
	}
	return spans, nil
}

// window applies an offset and a limit.
type window struct {
	source     cursor
	skip, left int64
}

func (w *window) exhausted() bool { return w.left == 0 || w.source.exhausted() }

func (w *window) next(ctx context.Context, maxRows int64) ([]Span, error) {
	for w.skip > 0 && !w.exhausted() {
		spans, err := w.source.next(ctx, w.skip)
		if err != nil {
			return nil, err
		}
		w.skip -= countRows(spans)
	}
	if w.exhausted() {
		return nil, nil
	}
	spans, err := w.source.next(ctx, min(maxRows, w.left))
	w.left -= countRows(spans)
	return spans, err
}
