package load

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/spool"
)

// A long table is compared a window of sheets at a time. A window ends at about these sizes, where no key spans it.
const (
	windowRows  = 1 << 15
	windowBytes = 16 << 20
)

// storedMark makes the position of a stored row sort after the id of any source's.
const storedMark = 1 << 63

// sameKey reports whether two records start with the same hash.
func sameKey(a, b spool.Record) bool { return a[0] == b[0] && a[1] == b[1] }

// windowsOf cuts sheets into windows, but not before a sheet whose key an earlier one reaches.
func windowsOf(sheets []*sheet, reach map[int]int) (windows [][]*sheet) {
	var first, reached, rows int
	var bytes int64
	for i, s := range sheets {
		rows += s.length
		if s.slot != nil {
			bytes += s.slot.values.Size()
		}
		reached = max(reached, reach[i])
		if i == len(sheets)-1 || (reached <= i && (rows >= windowRows || bytes >= windowBytes)) {
			windows = append(windows, sheets[first:i+1])
			first = i + 1
			rows, bytes = 0, 0
		}
	}
	return windows
}

// fitsWindow reports whether the sheets are compared at once. A sync's are, to find all the rows that they lack.
func (c *comparison) fitsWindow() bool {
	resident := slices.ContainsFunc(c.sheets, func(s *sheet) bool { return s.slot == nil })
	return resident || c.options.Remove || len(windowsOf(c.sheets, nil)) == 1
}

// compareWindows sorts the keys of both sides once, to learn which stored rows each window needs.
func (c *comparison) compareWindows(ctx context.Context, key []string) error {
	var matches spool.Sorter
	defer matches.Close()
	reach, err := c.joinKeys(ctx, key, &matches)
	if err != nil {
		return err
	}
	windows := windowsOf(c.sheets, reach)
	var first int
	var found []spool.Record
	compareNext := func() error {
		w := *c
		w.sheets = windows[0]
		err := w.compareOpen(ctx, key, func() error {
			slices.SortFunc(found, func(a, b spool.Record) int { return cmp.Compare(a[1], b[1]) })
			for _, match := range found {
				g := rowID(match[0]).in(c.sheets).rows()[0].group
				row := &storedRow{position: match[1], address: match[2], group: g}
				g.stored = append(g.stored, row)
				w.stored = append(w.stored, row)
			}
			return nil
		})
		first += len(windows[0])
		windows = windows[1:]
		found = found[:0]
		return err
	}
	for match, err := range matches.Sorted() {
		for err == nil && rowID(match[0]).sheet() >= first+len(windows[0]) {
			err = compareNext()
		}
		if err != nil {
			return err
		}
		found = append(found, match)
	}
	for len(windows) > 0 && err == nil {
		err = compareNext()
	}
	return err
}

// joinKeys adds the id of the first source row with each stored row's key, and that row's position and address. It
// returns, for a sheet, the last one that shares a key with it which must be compared in one piece.
func (c *comparison) joinKeys(ctx context.Context, key []string, matches *spool.Sorter) (map[int]int, error) {
	var keys spool.Sorter
	defer keys.Close()
	if err := c.addKeys(ctx, key, &keys); err != nil {
		return nil, err
	}
	reach := map[int]int{}
	var first, last spool.Record
	var hasSources bool
	for record, err := range keys.Sorted() {
		if err != nil {
			return nil, err
		}
		isStored := record[2] >= storedMark
		if !hasSources || !sameKey(record, first) {
			first = record
			hasSources = !isStored
		}
		switch {
		case !hasSources:
			continue
		case isStored:
			matches.Add(spool.Record{first[2], record[2] - storedMark, record[3]})
		default:
			last = record
		}
		from, to := rowID(first[2]).sheet(), rowID(last[2]).sheet()
		if from < to && (isStored || c.options.Update) {
			reach[from] = max(reach[from], to)
		}
	}
	return reach, nil
}

func (c *comparison) addKeys(ctx context.Context, key []string, keys *spool.Sorter) error {
	add := func(sum digest, order, address uint64) {
		keys.Add(spool.Record{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:]), order, address})
	}
	for i, s := range c.sheets {
		visit := func(row *sourceRow, sum digest) { add(sum, uint64(idOf(i, row.index)), 0) }
		if err := cmp.Or(c.digestCells(ctx, []run{s.whole()}, key, visit), ctx.Err()); err != nil {
			return err
		}
	}
	var position uint64
	options := client.ScanOptions{Columns: append([]string{}, key...), WithRowAddress: true}
	for batch, err := range c.pinned.Scan(ctx, options) {
		if err != nil {
			return err
		}
		addresses := batch.Column(len(key)).(*array.Uint64)
		for i, sum := range c.digestRows(key, batch.Columns(), addresses.Len()) {
			position++
			add(sum, storedMark+position, addresses.Value(i))
		}
	}
	return nil
}
