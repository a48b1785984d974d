package tabular

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// sampleRecords is how many records the layout is judged by.
const sampleRecords = 500

const delimiters = ",\t;|"

var (
	// fileName matches what is much more likely a file than a column's name.
	fileName = regexp.MustCompile(`(?i)://|[/\\].*\.\w{1,5}$|\.(jpe?g|png|gif|webp|bmp|tiff?|avif|heic|svg|dcm|wav|` +
		`mp3|flac|ogg|opus|m4a|mp4|mov|mkv|webm|avi|npy|npz|pdf|txt|bin|dat|json)$`)
	digits = regexp.MustCompile(`\d+`)
	// prose matches what is much more likely a sentence than a column's name.
	prose = regexp.MustCompile(`(\S+ +){4}\S|\pL{2}[.!?…]["'”’]?$|[。！？，、]`)
)

// layout is the top of a file, as one delimiter cuts it.
type layout struct {
	delimiter byte
	// records holds those that are not blank.
	records []record
	// cells is the commonest length of a record, and votes how many have it.
	cells, votes int
	// known holds names that columns are likely to have.
	known []string
}

func sampleLayout(scanner csvScanner, known []string) layout {
	l := layout{delimiter: scanner.delimiter, known: known}
	counts := map[int]int{}
	for scanner.more() && len(l.records) < sampleRecords {
		if r := scanner.nextLenient(); r.filled() > 0 {
			l.records = append(l.records, r)
			counts[len(r.cells)]++
		}
	}
	for _, cells := range slices.Sorted(maps.Keys(counts)) {
		if counts[cells] >= l.votes {
			l.cells, l.votes = cells, counts[cells]
		}
	}
	return l
}

// chooseLayout picks the delimiter that shows a header, and then cuts the most records alike.
func chooseLayout(scanner csvScanner, known []string) layout {
	if scanner.delimiter != 0 {
		return sampleLayout(scanner, known)
	}
	var layouts []layout
	for _, scanner.delimiter = range []byte(delimiters) {
		layouts = append(layouts, sampleLayout(scanner, known))
	}
	return slices.MaxFunc(layouts, func(a, b layout) int { return slices.Compare(a.rank(), b.rank()) })
}

// delimiterFor picks a bar or a tab that every record has, since a sentence may have a comma in it but hardly one of
// those. Otherwise it picks the delimiter that cuts the most records into that many cells.
func delimiterFor(scanner csvScanner, cells int) byte {
	if scanner.delimiter != 0 {
		return scanner.delimiter
	}
	best, most := delimiters[0], 0
	for _, scanner.delimiter = range []byte(delimiters) {
		l := sampleLayout(scanner, nil)
		if cells > 1 && l.suitsTranscripts() && l.votes == len(l.records) {
			return l.delimiter
		}
		others := func(r record) bool { return len(r.cells) != cells }
		if votes := len(slices.DeleteFunc(l.records, others)); votes > most {
			best, most = l.delimiter, votes
		}
	}
	return best
}

// rank orders layouts by how sure their header is, their votes, whether it has a known name, and their width. Of two
// that cut alike, a bar or a tab is less likely than a comma to be a part of every line's text.
func (l layout) rank() []int {
	if len(l.records) == 0 {
		return nil
	}
	spanning, rare := l.firstSpanning(), strings.IndexByte("\t|", l.delimiter)
	switch header := l.records[l.header()]; {
	case len(header.cells) > 1 && l.hasKnownName(header):
		return []int{2, l.votes, 1, rare, l.cells}
	case l.cells > 1 && l.spans(header):
		return []int{2, l.votes, 0, rare, l.cells}
	case l.cells > 1 && spanning >= 0 && !l.isData(spanning):
		return []int{1, l.votes, 0, rare, l.cells}
	}
	return nil
}

// header returns the index of the record that names the columns. That is the first, unless it cannot be the header of
// these rows, and the first that can is plainly one.
func (l layout) header() int {
	i := l.firstSpanning()
	if i <= 0 || l.isData(i) {
		return 0
	}
	belowTitles := l.cells > 1 && !slices.ContainsFunc(l.records[:i], func(r record) bool { return r.filled() > 1 })
	if l.headsValues(i) || (belowTitles && (l.followsGap(i) || l.hasKnownName(l.records[i]))) {
		return i
	}
	return 0
}

// rival returns the index of a record that starts a table of its own below the header, as it would if the header were
// only the first of some export details. It returns -1 if there is none.
func (l layout) rival(header int) int {
	if l.hasKnownName(l.records[header]) || l.headsValues(header) {
		return -1
	}
	for i := header + 2; i < len(l.records); i++ {
		if l.followsGap(i) && !l.isData(i) && l.headsValues(i) {
			return i
		}
	}
	return -1
}

func (l layout) firstSpanning() int {
	return slices.IndexFunc(l.records, func(r record) bool { return !r.isComment() && l.spans(r) })
}

// spans reports whether a record has a name for each column that is in use. The index of a pandas frame needs none.
func (l layout) spans(header record) bool {
	for column := 1; column < l.cells; column++ {
		used := func(r record) bool { return len(r.cells) == l.cells && r.cell(column) != "" }
		if header.cell(column) == "" && slices.ContainsFunc(l.records, used) {
			return false
		}
	}
	return header.width() <= l.cells
}

// headsValues reports whether a record has a word above a column of nothing but numbers or files.
func (l layout) headsValues(i int) bool {
	for column := range l.records[i].cells {
		name := l.records[i].cell(column)
		var values, words bool
		for _, r := range l.records[i+1:] {
			if text := r.cell(column); text != name && !isMissing(text) {
				values = true
				words = words || !isValue(text)
			}
		}
		if values && !words && !isValue(name) && !isMissing(name) {
			return true
		}
	}
	return false
}

// isData reports whether a record names a file, or has nothing of a header and is like the next or a transcript's.
func (l layout) isData(i int) bool {
	r := l.records[i]
	if slices.ContainsFunc(r.cells, isFile) {
		return true
	}
	alike := i+1 < len(l.records) && r.resembles(l.records[i+1])
	spoken := l.suitsTranscripts() && slices.ContainsFunc(r.cells, prose.MatchString)
	// The first id of a transcript may be the only one that is not a number.
	return !l.hasKnownName(r) && (alike || spoken) && (!l.headsValues(i) || (spoken && l.delimiter == '|'))
}

// mayBeData reports whether nothing but its place says that a record is a header, and that is too little.
func (l layout) mayBeData(i int) bool {
	suspect := l.suitsTranscripts() || slices.ContainsFunc(l.records[i].cells, prose.MatchString)
	return suspect && !l.hasKnownName(l.records[i]) && !l.headsValues(i)
}

func (l layout) suitsTranscripts() bool {
	return l.cells > 1 && (l.delimiter == '|' || l.delimiter == '\t')
}

func (l layout) hasKnownName(r record) bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool {
		return slices.ContainsFunc(l.known, func(name string) bool { return strings.EqualFold(name, cleanName(cell)) })
	})
}

// followsGap reports whether a blank line comes just before a record.
func (l layout) followsGap(i int) bool { return l.records[i-1].lastLine < l.records[i].line-1 }

// resembles reports whether two records have, in one column, both a value or ids that differ in their digits alone.
func (r record) resembles(other record) bool {
	for column := range r.cells {
		a, b := r.cell(column), other.cell(column)
		if isValue(a) && isValue(b) {
			return true
		}
		if digits.MatchString(a) && digits.ReplaceAllString(a, "0") == digits.ReplaceAllString(b, "0") {
			return true
		}
	}
	return false
}

func (r record) isComment() bool { return strings.HasPrefix(r.cells[0], "# ") }

func isFile(text string) bool { return fileName.MatchString(strings.TrimSpace(text)) }

func isValue(text string) bool {
	_, withPoint := readNumber(text, '.')
	_, withComma := readNumber(text, ',')
	return withPoint || withComma || isFile(text)
}

func cleanName(cell string) string { return strings.Trim(strings.TrimSpace(cell), "\ufeff\u200b") }
