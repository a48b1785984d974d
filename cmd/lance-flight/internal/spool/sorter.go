package spool

import (
	"bufio"
	"cmp"
	"container/heap"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// runRecords is how many records are sorted in memory.
const runRecords = 1 << 17

// Record is ordered by its first word, then its second, and so on.
type Record [4]uint64

func compare(a, b Record) int { return slices.Compare(a[:], b[:]) }

// Sorter sorts any number of records. The zero value is empty. It must be closed.
type Sorter struct {
	file    File
	pending []Record
	runs    []*io.SectionReader
	err     error
}

// Add takes a record. Sorted reports if that failed.
func (s *Sorter) Add(record Record) {
	s.pending = append(s.pending, record)
	if len(s.pending) == runRecords {
		s.spill()
	}
}

func (s *Sorter) spill() {
	slices.SortFunc(s.pending, compare)
	run, err := s.file.Add(func(w io.Writer) (err error) {
		for i := 0; i < len(s.pending) && err == nil; i++ {
			_, err = w.Write(arrow.GetBytes(s.pending[i][:]))
		}
		return err
	})
	s.runs = append(s.runs, run)
	s.pending = s.pending[:0]
	s.err = cmp.Or(s.err, err)
}

// Sorted yields the records in order, once.
func (s *Sorter) Sorted() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if s.runs == nil {
			slices.SortFunc(s.pending, compare)
			for _, record := range s.pending {
				if !yield(record, nil) {
					return
				}
			}
			return
		}
		s.spill()
		s.pending = nil
		if err := s.merge(func(record Record) bool { return yield(record, nil) }); err != nil {
			yield(Record{}, err)
		}
	}
}

func (s *Sorter) merge(yield func(Record) bool) error {
	if s.err != nil {
		return s.err
	}
	var heads cursors
	for _, run := range s.runs {
		if run.Size() == 0 {
			continue
		}
		c := &cursor{run: bufio.NewReaderSize(run, 16<<10)}
		if err := c.advance(); err != nil {
			return err
		}
		heap.Push(&heads, c)
	}
	for len(heads) > 0 && yield(heads[0].record) {
		switch err := heads[0].advance(); {
		case errors.Is(err, io.EOF):
			heap.Pop(&heads)
		case err != nil:
			return err
		default:
			heap.Fix(&heads, 0)
		}
	}
	return nil
}

// Close removes the sorter's file.
func (s *Sorter) Close() { s.file.Close() }

// cursor is the least record of a run that has not been yielded.
type cursor struct {
	run    *bufio.Reader
	record Record
}

func (c *cursor) advance() error {
	_, err := io.ReadFull(c.run, arrow.GetBytes(c.record[:]))
	return err
}

type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return compare(h[i].record, h[j].record) < 0 }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
