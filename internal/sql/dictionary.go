package sql

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// mention is one use of a column in an expression.
type mention struct {
	column *column
	// byEntry is set within a condition on that column alone.
	byEntry bool
}

// byEntry lets a condition that mentions one column of text test the entries of its dictionary, instead of its rows.
func byEntry(condition *node, mentions []mention) *node {
	if condition.constant != nil || len(mentions) == 0 {
		return condition
	}
	subject := mentions[0].column
	differs := func(m mention) bool { return m.column != subject }
	if !familyOf(workingType(subject.stored)).isText() || slices.ContainsFunc(mentions, differs) {
		return condition
	}
	for i := range mentions {
		mentions[i].byEntry = true
	}
	tested := *condition
	tested.compute = func(f *frame) (arrow.Array, error) {
		if answers := testEntries(f, condition, subject); answers != nil {
			return answers, nil
		}
		return condition.compute(f)
	}
	return &tested
}

// testedByEntry names the top-level columns that no part of the expression needs row by row.
func (b *binder) testedByEntry() (names []string) {
	byRow := map[*column]bool{}
	for _, m := range b.mentions {
		byRow[m.column] = byRow[m.column] || !m.byEntry
	}
	for _, c := range b.columns {
		if len(c.path) == 1 && !byRow[c] {
			names = append(names, c.path[0])
		}
	}
	return names
}

// testEntries returns nil if the rows must be tested instead. That goes for a failure too, since no needed row may have
// the entry that failed.
func testEntries(f *frame, condition *node, subject *column) arrow.Array {
	if _, loaded := f.columns[subject]; loaded {
		return nil
	}
	stored, _ := subject.find(f.batch)
	dictionary, ok := stored.(*array.Dictionary)
	if !ok || dictionary.Dictionary().Len() >= f.rows {
		return nil
	}
	entries, err := toWorkingType(f, dictionary.Dictionary())
	if err == nil && dictionary.NullN() > 0 {
		null := array.MakeArrayOfNull(scratch, entries.DataType(), 1)
		entries, err = array.Concatenate([]arrow.Array{entries, null}, scratch)
	}
	if err != nil {
		return nil
	}
	inner := newFrame(f.ctx, nil, entries.Len())
	inner.columns[subject] = entries
	answers, err := condition.evalRows(inner)
	if err != nil {
		return nil
	}
	keys := keysOf(dictionary)
	holds := pickMarks(rowsThatAre(answers, true), inner.rows, keys)
	switch {
	case holds == nil:
		return nil
	case answers.NullN() == 0:
		return assemble(boolType, f.rows, nil, holds)
	}
	return assemble(boolType, f.rows, pickMarks(validRows(inner.rows, answers), inner.rows, keys), holds)
}

// keysOf returns the entry of each row. That of a null is one past the dictionary's.
func keysOf(dictionary *array.Dictionary) []uint32 {
	if keys, ok := dictionary.Indices().(*array.Uint32); ok && keys.NullN() == 0 {
		return keys.Values()
	}
	keys, stored, null := make([]uint32, dictionary.Len()), intsOf(dictionary.Indices()), dictionary.Dictionary().Len()
	for row := range keys {
		keys[row] = uint32(null)
	}
	for row := range Marked(validRows(len(keys), dictionary), len(keys)) {
		keys[row] = uint32(stored(row))
	}
	return keys
}

// pickMarks gives each row the mark of its entry. It returns nil if a key is past the entries.
func pickMarks(marks []byte, entries int, keys []uint32) []byte {
	bits := make([]byte, entries)
	for entry := range Marked(marks, entries) {
		bits[entry] = 1
	}
	words := make([]uint64, (len(keys)+63)/64)
	for i := range words {
		var word uint64
		some := keys[64*i : min(64*i+64, len(keys))]
		for row := len(some) - 1; row >= 0; row-- {
			key := some[row]
			if uint(key) >= uint(len(bits)) {
				return nil
			}
			word = 2*word + uint64(bits[key])
		}
		words[i] = word
	}
	return arrow.GetBytes(words)
}
