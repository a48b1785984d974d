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
		entries, err = array.Concatenate([]arrow.Array{entries, array.MakeArrayOfNull(scratch, entries.DataType(), 1)}, scratch)
	}
	if err != nil {
		return nil
	}
	inner := newFrame(f.ctx, nil, entries.Len())
	inner.columns[subject] = entries
	answers, err := condition.evalRows(inner)
	keys := keysOf(dictionary)
	if err != nil || int(slices.Max(keys)) >= entries.Len() {
		return nil
	}
	var valid []byte
	if answers.NullN() > 0 {
		valid = pickMarks(validRows(inner.rows, answers), keys)
	}
	return assemble(boolType, f.rows, valid, pickMarks(rowsThatAre(answers, true), keys))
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

func pickMarks(marks []byte, keys []uint32) []byte {
	return markRows(len(keys), func(row int) bool { return marks[keys[row]>>3]>>(keys[row]&7)&1 != 0 })
}
