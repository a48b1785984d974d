package encoding

import "fmt"

// Range is a run of bytes in a file.
type Range struct{ Offset, Length int64 }

// End returns the offset just past the range.
func (r Range) End() int64 { return r.Offset + r.Length }

// part returns the bytes from start up to end of a buffer, if it has them.
func (r Range) part(start, end uint64) (Range, error) {
	if start > end || end > uint64(r.Length) {
		return Range{}, errBadOffsets
	}
	if end-start > maxBufferBytes {
		return Range{}, errTooLarge
	}
	return Range{r.Offset + int64(start), int64(end - start)}, nil
}

// Fetcher gathers what many columns want from one file, so that each step of all of them takes one round trip.
type Fetcher struct {
	ranges  []Range
	waiting []waiter
	// guessed counts the bytes that were asked for before it was known whether they are needed.
	guessed int64
}

type waiter struct {
	ranges int
	page   *Page
	then   func(data [][]byte) error
}

// Pending returns the ranges of the next round, which may be none, and whether there is such a round.
func (f *Fetcher) Pending() ([]Range, bool) { return f.ranges, len(f.waiting) > 0 }

// Deliver hands over the bytes of the pending ranges, which may make more ranges pending.
func (f *Fetcher) Deliver(data [][]byte) (err error) {
	defer catchTooLarge(&err)
	waiting := f.waiting
	f.ranges, f.waiting = nil, nil
	for _, w := range waiting {
		if err := w.then(data[:w.ranges:w.ranges]); err != nil {
			return w.page.blame(err)
		}
		data = data[w.ranges:]
	}
	return nil
}

// pageFetcher asks for bytes on behalf of one page, which gets the blame for what is wrong with them.
type pageFetcher struct {
	fetcher *Fetcher
	page    *Page
}

// fetch has then called in the next round, after those that were asked for earlier.
func (p pageFetcher) fetch(ranges []Range, then func(data [][]byte) error) {
	p.fetcher.ranges = append(p.fetcher.ranges, ranges...)
	p.fetcher.waiting = append(p.fetcher.waiting, waiter{len(ranges), p.page, then})
}

// mayGuess reports whether to fetch a whole buffer rather than take a second round trip to find its parts. Over many
// columns, that round trip is the cheaper.
func (p pageFetcher) mayGuess(buffer Range) bool {
	const maxGuessedBytes = 16 * smallPageBytes
	if buffer.Length > smallPageBytes || p.fetcher.guessed+buffer.Length > maxGuessedBytes {
		return false
	}
	p.fetcher.guessed += buffer.Length
	return true
}

// into returns the callback of a fetch that only keeps its bytes, in *data.
func into(data *[][]byte) func([][]byte) error {
	return func(fetched [][]byte) error {
		*data = fetched
		return nil
	}
}

// cutParts returns parts of a buffer that is at hand, and lies at that offset.
func cutParts(whole []byte, offset int64, parts []Range) [][]byte {
	data := make([][]byte, len(parts))
	for i, part := range parts {
		data[i] = whole[part.Offset-offset:][:part.Length]
	}
	return data
}

// blame adds the page's place in its file to an error.
func (p *Page) blame(err error) error {
	if p == nil || err == nil {
		return err
	}
	return fmt.Errorf("page at %d: %w", p.offset, err)
}
