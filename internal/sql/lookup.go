package sql

import (
	"bytes"
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

// Lookup is a condition in the form that a sorted index can serve. A nil Lookup may hold for any row.
type Lookup struct {
	// Path is the column that it tests, or nil if its terms test several.
	Path []string
	// Terms are joined by OR or else by AND.
	Terms []*Lookup
	Or    bool

	// Without terms, it holds for nulls or not, and within says whether it holds for a value between two sort keys.
	// Those are the keys of the values once they have the type in which they are compared.
	nulls    bool
	within   func(low, high []byte) bool
	compared arrow.DataType
}

// Lookup returns a condition that holds for every row that the predicate passes.
func (p *Predicate) Lookup() *Lookup { return p.root.lookupOf(true) }

// lookupOf returns a condition that holds wherever the node is true, or wherever it is false.
func (n *node) lookupOf(want bool) *Lookup {
	switch {
	case n.lookup != nil:
		return n.lookup(want)
	case n.column != nil && n.family() == familyBool:
		return OneOf(n.column.path, pack(boolType, []bool{want}, nil))
	}
	return nil
}

// with gives a condition its lookups.
func (n *node) with(lookup func(want bool) *Lookup) *node {
	n.lookup = lookup
	return n
}

// keepsOrder reports whether a node is a column whose values stay in order when they get a type.
func (n *node) keepsOrder(to arrow.DataType) bool {
	switch from := n.family(); {
	case n.column == nil:
		return false
	case from == familyTimestamp && zoneOf(n.typ) == "":
		return zoneOf(to) == "" || zoneOf(to) == "UTC" // Clocks elsewhere are put forward and back.
	case from.isText():
		return familyOf(to).isText()
	default:
		return from != familyNull
	}
}

// compareLookup takes the sides of a comparison as they were written, and as they were cast to one type.
func compareLookup(operator comparison, sides, cast [2]*node) func(bool) *Lookup {
	subject, value := sides[0], cast[1]
	if value.constant == nil {
		subject, value = sides[1], cast[0]
		operator.less, operator.greater = operator.greater, operator.less
	}
	if value.constant == nil || value.isNull() || !subject.keepsOrder(value.typ) {
		return nil
	}
	return func(want bool) *Lookup {
		key := ascendingKey(value.constant)(nil, 0)
		return &Lookup{Path: subject.column.path, compared: value.typ, within: func(low, high []byte) bool {
			from, to := bytes.Compare(low, key), bytes.Compare(high, key)
			return operator.less == want && from < 0 || operator.greater == want && to > 0 ||
				operator.equal == want && from <= 0 && to >= 0
		}}
	}
}

func memberLookup(subject *node, compared arrow.DataType, members []arrow.Array) func(bool) *Lookup {
	if !subject.keepsOrder(compared) {
		return nil
	}
	return func(want bool) *Lookup { return membersLookup(subject.column.path, compared, members, want) }
}

func membersLookup(path []string, compared arrow.DataType, members []arrow.Array, want bool) *Lookup {
	var keys [][]byte
	for _, values := range members {
		key := ascendingKey(values)
		for row := range values.Len() {
			keys = append(keys, key(nil, row))
		}
	}
	slices.SortFunc(keys, bytes.Compare)
	return &Lookup{Path: path, compared: compared, within: func(low, high []byte) bool {
		i, found := slices.BinarySearchFunc(keys, low, bytes.Compare)
		if want {
			return i < len(keys) && bytes.Compare(keys[i], high) <= 0
		}
		return !found || !bytes.Equal(low, high)
	}}
}

// OneOf is the lookup of the rows in which a column has one of some values, which are of its type and not null.
func OneOf(path []string, values ...arrow.Array) *Lookup {
	compared := workingType(values[0].DataType())
	members := make([]arrow.Array, len(values))
	for i := range values {
		var err error
		if members[i], err = convertStored(context.Background(), values[i], compared); err != nil {
			return nil
		}
	}
	return membersLookup(path, compared, members, true)
}

func nullLookup(subject *node) func(bool) *Lookup {
	return func(want bool) *Lookup {
		// The field of a null struct is null, whatever is stored and indexed for it.
		if !subject.keepsOrder(subject.typ) || want && len(subject.column.path) > 1 {
			return nil
		}
		within := func(_, _ []byte) bool { return !want }
		return &Lookup{Path: subject.column.path, compared: subject.typ, nulls: want, within: within}
	}
}

// isLookup is for IS TRUE and IS FALSE. Where they are false the operand may be null, which no lookup tells.
func isLookup(operand *node, value bool) func(bool) *Lookup {
	return func(want bool) *Lookup {
		if !want {
			return nil
		}
		return operand.lookupOf(value)
	}
}

func logicLookup(or bool, terms []*node) func(bool) *Lookup {
	return func(want bool) *Lookup {
		var lookups []*Lookup
		for _, term := range terms {
			if !term.isNull() {
				lookups = append(lookups, term.lookupOf(want))
			}
		}
		return joinLookups(or == want, lookups)
	}
}

// joinLookups makes one term of those of each column, which then takes one pass over its index.
func joinLookups(or bool, lookups []*Lookup) *Lookup {
	var groups []*Lookup
	for i := 0; i < len(lookups); i++ {
		term := lookups[i]
		switch {
		case term == nil && or:
			return nil
		case term == nil:
			continue
		case term.Path == nil && term.Or == or:
			lookups = append(slices.Clip(lookups), term.Terms...)
			continue
		}
		at := slices.IndexFunc(groups, func(g *Lookup) bool { return g.Path != nil && slices.Equal(g.Path, term.Path) })
		switch {
		case term.Path == nil:
			groups = append(groups, term)
		case at < 0:
			groups = append(groups, &Lookup{Path: term.Path, Or: or, Terms: []*Lookup{term}})
		default:
			groups[at].Terms = append(groups[at].Terms, term)
		}
	}
	switch len(groups) {
	case 0:
		return nil
	case 1:
		return groups[0]
	}
	return &Lookup{Or: or, Terms: groups}
}

// MayHold is false if the lookup rules out every text from low to high in that column.
func (l *Lookup) MayHold(column, low, high string) bool {
	if l == nil || !slices.Equal(l.Path, []string{column}) {
		return true
	}
	bounds := packTexts[int32](stringType, []string{low, high}, nil)
	test, err := l.Over(context.Background(), bounds, bounds)
	return err != nil || test(0, 1)
}

// RunTest reports whether a lookup may hold for a value that lies from lows[first] to highs[last].
type RunTest func(first, last int) bool

// Over returns the test of a lookup of one column, for values in an index's order: nulls come first, and then any NaN
// whose sign is set. It is UNSUPPORTED if the values cannot be compared.
func (l *Lookup) Over(ctx context.Context, lows, highs arrow.Array) (RunTest, error) {
	if l.Terms == nil {
		return l.leafOver(ctx, lows, highs)
	}
	tests := make([]RunTest, len(l.Terms))
	for i, term := range l.Terms {
		var err error
		if tests[i], err = term.Over(ctx, lows, highs); err != nil {
			return nil, err
		}
	}
	return func(first, last int) bool {
		return slices.ContainsFunc(tests, func(test RunTest) bool { return test(first, last) == l.Or }) == l.Or
	}, nil
}

func (l *Lookup) leafOver(ctx context.Context, storedLows, storedHighs arrow.Array) (RunTest, error) {
	lows, err := convertStored(ctx, storedLows, l.compared)
	if err != nil {
		return nil, err
	}
	highs, err := convertStored(ctx, storedHighs, l.compared)
	if err != nil {
		return nil, err
	}
	mayHideNaN := func(int) bool { return false }
	if familyOf(storedLows.DataType()) == familyFloat {
		floats := floatsOf(storedLows)
		mayHideNaN = func(row int) bool {
			return lows.IsNull(row) || math.IsNaN(floats(row)) && math.Signbit(floats(row))
		}
	}
	lowKey, highKey := ascendingKey(lows), ascendingKey(highs)
	var low, high []byte
	return func(first, last int) bool {
		switch {
		case highs.IsNull(last):
			return l.nulls
		case lows.IsNull(first) && l.nulls, mayHideNaN(first):
			return true
		}
		low = low[:0]
		if lows.IsValid(first) {
			low = lowKey(low, first)
		}
		high = highKey(high[:0], last)
		return l.within(low, high)
	}, nil
}

// convertStored gives stored values the type in which they are compared.
func convertStored(ctx context.Context, values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	f := newFrame(ctx, nil, values.Len())
	values, err := toWorkingType(f, values)
	if err == nil && !arrow.TypeEqual(values.DataType(), to) {
		if convert := conversion(values.DataType(), to); convert != nil {
			values, err = convert(f, []arrow.Array{values})
		}
	}
	isOrdered := familyOf(to).isOrdered() && familyOf(to) != familyNull
	if err != nil || !isOrdered || !arrow.TypeEqual(values.DataType(), to) {
		return nil, wire.Errorf(wire.Unsupported, "its values cannot be compared as %s", describe(to))
	}
	return values, nil
}
