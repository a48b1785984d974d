package tabular

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// sampleRecords is how many records the layout is judged by, and headerRecords how many of them may be the header.
	sampleRecords = 500
	headerRecords = 50
)

var (
	// separatorLine is how a file tells Excel its delimiter.
	separatorLine = regexp.MustCompile(`^(?i)"?sep=([[:ascii:]])"?[,;\t]*\r*(\n|\r|$)`)
	// fileName matches what is much more likely a file than a column's name.
	fileName = regexp.MustCompile(`(?i)://|\.(jpe?g|png|gif|webp|bmp|tiff?|avif|heic|svg|dcm|wav|mp3|flac|ogg|opus|m4a|mp4|mov|mkv|webm|avi|npy|npz|pdf|txt|bin|dat|json)$|[/\\].*\.\w{1,5}$`)
)

// layout is one way of reading the top of a file.
type layout struct {
	delimiter byte
	// records holds those that are not blank.
	records []record
	// cells is the commonest length of a record, and votes how many have it.
	cells, votes int
}

func sampleLayout(scanner csvScanner) layout {
	result, counts := layout{delimiter: scanner.delimiter}, map[int]int{}
	for scanner.more() && len(result.records) < sampleRecords {
		record, err := scanner.next(nil)
		if err != nil {
			scanner.skipLine() // A title may hold a stray quote. One in the table is reported when that is read.
		} else if record.filled() > 0 {
			result.records = append(result.records, record)
			counts[len(record.cells)]++
		}
	}
	for _, cells := range slices.Sorted(maps.Keys(counts)) {
		if counts[cells] >= result.votes {
			result.cells, result.votes = cells, counts[cells]
		}
	}
	return result
}

// chooseLayout picks the delimiter that cuts the most records into the same number of cells.
func chooseLayout(scanner csvScanner, likely []string) layout {
	if scanner.delimiter != 0 {
		return sampleLayout(scanner)
	}
	var best layout
	var bestRank []int
	for _, scanner.delimiter = range []byte(",;\t|") {
		candidate := sampleLayout(scanner)
		// A delimiter that lays bare a known name beside others is the header's, whatever the rows hold.
		rank := []int{0, 0, candidate.cells}
		for _, record := range candidate.top() {
			if len(record.cells) > 1 && (len(record.cells) == candidate.cells || record.filled() > 1) {
				rank[0] = max(rank[0], min(1, matches(record, likely)))
			}
		}
		if candidate.cells > 1 && (scanner.delimiter == ',' || candidate.splitsTop()) {
			rank[1] = candidate.votes
		}
		if bestRank == nil || slices.Compare(rank[:2], bestRank[:2]) > 0 || (rank[1] > 0 && slices.Compare(rank, bestRank) > 0) {
			best, bestRank = candidate, rank
		}
	}
	return best
}

// top returns the records that come before the first that is plainly data.
func (l layout) top() []record {
	top := l.records[:min(len(l.records), headerRecords)]
	if first := slices.IndexFunc(top, l.isData); first >= 0 {
		return top[:first]
	}
	return top
}

func (l layout) splitsTop() bool {
	return slices.ContainsFunc(l.top(), func(r record) bool { return len(r.cells) > 1 })
}

// isData reports whether a record names a file. A title that does is narrower than the table.
func (l layout) isData(r record) bool {
	if len(r.cells) < l.cells || (l.cells > 1 && r.filled() == 1 && strings.Contains(strings.TrimSpace(r.cells[0]), " ")) {
		return false
	}
	return slices.ContainsFunc(r.cells, func(cell string) bool {
		cell = strings.TrimSpace(cell)
		return !strings.HasPrefix(cell, "#") && !strings.Contains(cell, ": ") && fileName.MatchString(cell)
	})
}

func matches(r record, names []string) int {
	count := 0
	for _, cell := range r.cells {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, cleanName(cell)) }) {
			count++
		}
	}
	return count
}

func cleanName(cell string) string { return strings.Trim(strings.TrimSpace(cell), "\ufeff\u200b") }

// header finds the record that names the columns, below any title, export details or names of column groups.
func (l layout) header(likely []string) (record, bool) {
	var best record
	var bestRank []int
	// Details such as "Source,files.csv" can look like data, so a known name counts wherever it is.
	for _, r := range l.records[:min(len(l.records), headerRecords)] {
		rank := []int{matches(r, likely), min(r.filled(), l.cells)}
		if rank[0] > 0 && !l.isData(r) && (r.filled() > 1 || l.cells <= 2) && (bestRank == nil || slices.Compare(rank, bestRank) > 0) {
			best, bestRank = r, rank
		}
	}
	top := l.top()
	if bestRank != nil && (bestRank[0] > 1 || len(top) == 0 || best.line <= top[len(top)-1].line || l.followsGap(best)) {
		return best, true
	}
	best = record{}
	plainlyData := len(top) < min(len(l.records), headerRecords)
	for _, r := range top {
		full := min(r.filled(), l.cells)
		if full > min(best.filled(), l.cells) || (plainlyData && full == min(best.filled(), l.cells) && l.followsGap(r)) {
			best = r
		}
		if !plainlyData && full >= l.cells-1 && full > 1 {
			break // Where all is text, a fuller row further down is just a row.
		}
	}
	return best, best.cells != nil
}

// followsGap reports whether a blank line comes just before a record.
func (l layout) followsGap(r record) bool {
	i := slices.IndexFunc(l.records, func(other record) bool { return other.line == r.line })
	return i > 0 && l.records[i-1].line < r.line-1
}

func (t *Table) openCSV(text string, options Options) (document, error) {
	if options.Delimiter >= utf8.RuneSelf || strings.ContainsRune("\"\r\n", options.Delimiter) {
		return nil, fmt.Errorf("%q cannot be a delimiter", options.Delimiter)
	}
	scanner := csvScanner{rest: text, line: 1, delimiter: byte(options.Delimiter)}
	if declared := separatorLine.FindStringSubmatch(text); declared != nil {
		scanner.skipLine()
		if scanner.delimiter == 0 {
			scanner.delimiter = declared[1][0]
		}
	}
	scanner.skipTo(options.HeaderLine)
	likely := slices.AppendSeq(slices.Clone(options.LikelyNames), maps.Keys(options.Types))
	layout := chooseLayout(scanner, likely)
	scanner.delimiter = layout.delimiter
	if len(layout.records) == 0 {
		if _, err := scanner.next(nil); err != nil {
			return nil, err
		}
		return nil, errors.New("the file has no header that names its columns")
	}
	first := layout.records[0]
	header, found := first, true
	if options.HeaderLine == 0 {
		header, found = layout.header(likely)
	}
	switch {
	case !found && layout.cells == 1:
		t.note("the file is a list of files without a header, so its column is called path")
		return &csvDocument{table: t, start: scanner, header: []string{"path"}}, nil
	case !found:
		return nil, fmt.Errorf("line %d: %s is data, but the first row must name the columns; add a header, or give its line with --header-line",
			first.line, excerpt(strings.Join(first.cells, string(scanner.delimiter))))
	case header.line > first.line:
		t.note("the header is on line %d, and what is above it was passed over; --header-line names another", header.line)
	}
	scanner.skipTo(header.line)
	if _, err := scanner.next(nil); err != nil {
		return nil, err
	}
	return newCSVDocument(t, scanner, header)
}

func (s *csvScanner) skipTo(line int) {
	for s.more() && s.line < line {
		s.skipLine()
	}
}
