package encoding

import (
	"fmt"
	"sort"
	"sync/atomic"
)

// Rows is a run of rows. Where several are given they are sorted and do not overlap.
type Rows struct{ Start, End uint64 }

// span is a run of rows, entries or values within one page.
type span struct{ start, end int }

func (s span) len() int { return s.end - s.start }

func totalLen(spans []span) int {
	total := 0
	for _, s := range spans {
		total += s.len()
	}
	return total
}

// layout is one way to arrange a page. It is shared between reads, and may remember what it has loaded.
type layout interface {
	// read asks for the bytes of rows and returns what decodes them once they have all come.
	read(f pageFetcher, rows []span) (decoder, error)
	// estimate returns about how many values the page holds, and how many bytes if they vary in width.
	estimate() (values, bytes float64)
}

type decoder func(s *scratch, leaf *Leaf) error

// Page is the description of a run of one column's rows.
type Page struct {
	rows int
	// offset says where the page is, for errors.
	offset int64
	layout layout
	// err is why the page cannot be read. It is kept until someone tries, so that the file's other columns still work.
	err error
}

// Memory counts the bytes that the pages of a file have loaded and kept.
type Memory struct {
	atomic.Int64
	// Eager keeps a small buffer at its first use, to spare later round trips.
	Eager bool
}

// cached is a value that a page loads on first use. Two reads may both load it; the first to finish wins.
type cached[T any] struct {
	atomic.Pointer[T]
}

func (c *cached[T]) keep(value *T, memory *Memory, size int64) {
	if c.CompareAndSwap(nil, value) {
		memory.Add(size)
	}
}

// Column is the pages of one leaf of a file, or in format 2.0 of any one field.
type Column struct {
	pages []Page
	// ends holds the row at which each page ends.
	ends []uint64
}

// maxRows bounds the rows and values of a column, so that sums and small multiples of them cannot overflow.
const maxRows = 1 << 46

// Rows returns the number of rows in the column.
func (c *Column) Rows() uint64 {
	if len(c.ends) == 0 {
		return 0
	}
	return c.ends[len(c.ends)-1]
}

func (c *Column) pageOf(row uint64) int {
	return sort.Search(len(c.ends), func(i int) bool { return c.ends[i] > row })
}

// eachPage calls visit for every page that rows touch, with the page's share of them.
func (c *Column) eachPage(rows []Rows, visit func(index int, spans []span) error) error {
	spans := make([]span, 0, len(rows))
	index := -1
	flush := func() error {
		if len(spans) == 0 {
			return nil
		}
		page, share := &c.pages[index], spans[:len(spans):len(spans)]
		spans = spans[len(spans):]
		if page.err != nil {
			return page.blame(page.err)
		}
		return page.blame(visit(index, share))
	}
	for _, run := range rows {
		if run.End > c.Rows() {
			return fmt.Errorf("the column has %d rows where %d are expected", c.Rows(), run.End)
		}
		for row := run.Start; row < run.End; row = min(run.End, c.ends[index]) {
			if index < 0 || row >= c.ends[index] {
				if err := flush(); err != nil {
					return err
				}
				index = c.pageOf(row)
			}
			first := c.ends[index] - uint64(c.pages[index].rows)
			next := span{int(row - first), int(min(run.End, c.ends[index]) - first)}
			if last := len(spans) - 1; last >= 0 && spans[last].end == next.start {
				spans[last].end = next.end
			} else {
				spans = append(spans, next)
			}
		}
	}
	return flush()
}

// Estimate returns, for the widest page that rows touch, about how many values a row holds and how many bytes those of
// varying width take.
func (c *Column) Estimate(rows Rows) (values, bytes float64) {
	for index := c.pageOf(rows.Start); index < len(c.pages); index++ {
		if page := &c.pages[index]; page.err == nil {
			pageValues, pageBytes := page.layout.estimate()
			values, bytes = max(values, pageValues/float64(page.rows)), max(bytes, pageBytes/float64(page.rows))
		}
		if c.ends[index] >= rows.End {
			break
		}
	}
	return values, bytes
}

// HasDictionaries reports whether every page that rows touch has a dictionary, with at most so many entries in all.
func (c *Column) HasDictionaries(rows Rows, maxEntries int) bool {
	if rows.End > c.Rows() {
		return false
	}
	for _, page := range c.pages[c.pageOf(rows.Start) : c.pageOf(rows.End-1)+1] {
		layout, ok := page.layout.(*miniBlock)
		if !ok || layout.dictionary == nil {
			return false
		}
		maxEntries -= layout.dictionaryEntries
	}
	return maxEntries >= 0
}

// HoldsValues is false for the column that format 2.0 gives a struct, whose values are in the columns of its children.
func (c *Column) HoldsValues() bool {
	if len(c.pages) == 0 {
		return false
	}
	_, isEmpty := c.pages[0].layout.(*structPage)
	return !isEmpty
}
