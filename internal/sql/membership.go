package sql

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// candidates collects the constants of an IN list that share a type. Plain literals are kept as elements, since an
// array for each would make a long list slow to bind.
type candidates struct {
	typ    arrow.DataType
	first  *node // stands for them all in messages
	wholes []int64
	reals  []float64
	texts  []string
	// others have a node each, until there are enough to join into one of joined.
	others, joined []*node
}

func (c *candidates) add(value *node) error {
	const joinedAtOnce = 1024
	c.others = append(c.others, value)
	if len(c.others) < joinedAtOnce {
		return nil
	}
	values := make([]arrow.Array, len(c.others))
	for i, other := range c.others {
		values[i] = other.constant
	}
	all, err := array.Concatenate(values, scratch)
	if err != nil {
		return err
	}
	c.joined = append(c.joined, constantNode(c.others[0].position, all))
	c.others = nil
	return nil
}

func (c *candidates) nodes(at position) []*node {
	nodes := slices.Concat(c.joined, c.others)
	switch {
	case len(c.wholes) > 0:
		nodes = append(nodes, constantNode(at, pack(c.typ, c.wholes, nil)))
	case len(c.reals) > 0:
		nodes = append(nodes, constantNode(at, pack(c.typ, c.reals, nil)))
	case len(c.texts) > 0:
		nodes = append(nodes, constantNode(at, pack(c.typ, c.texts, nil)))
	}
	return nodes
}

// candidateGroups sorts constants by type, in the order met.
type candidateGroups []*candidates

func (g *candidateGroups) of(t arrow.DataType, first func() *node) *candidates {
	for _, group := range *g {
		if group.typ == t || arrow.TypeEqual(group.typ, t) {
			return group
		}
	}
	*g = append(*g, &candidates{typ: t, first: first()})
	return (*g)[len(*g)-1]
}

// addLiteral takes the items that need no node of their own.
func (g *candidateGroups) addLiteral(item Expr, subject *node, direct bool) bool {
	literal, ok := item.(*literalExpr)
	if !ok {
		return false
	}
	asNode := func() *node { return literalNode(literal) }
	switch f := subject.family(); {
	case literal.kind == literalString && f.isText():
		group := g.of(stringType, asNode)
		group.texts = append(group.texts, literal.text)
	case literal.kind == literalNumber && (f == familyInteger || f == familyFloat):
		value := parseNumber(literal.text)
		if direct && subject.column != nil {
			value = value.beside(plainType(subject.column.stored))
		}
		if group := g.of(value.typ, asNode); familyOf(value.typ) == familyFloat {
			group.reals = append(group.reals, value.real)
		} else {
			group.wholes = append(group.wholes, value.whole)
		}
	default:
		return false
	}
	return true
}

// membership binds IN: an OR of equalities, in which the constants of each type become one set. Arrow's is_in kernel
// would hash the list again for every batch.
func (b *binder) membership(at position, subject *node, items []Expr, direct bool) *node {
	return b.shared(subject, func(subject *node) *node {
		var groups candidateGroups
		var terms []*node
		for _, item := range items {
			if literal, ok := item.(*literalExpr); ok {
				b.checkUnambiguous(literal)
			}
			if b.err != nil || groups.addLiteral(item, subject, direct) {
				continue
			}
			before := b.scope.terms
			value := b.comparand(item, subject, direct)
			if value.constant == nil || value.isNull() || subject.constant != nil {
				terms = append(terms, b.compare(item.at(), equals, b.adapt(subject, value, false), value))
				continue
			}
			group := groups.of(value.typ, func() *node { return value })
			b.scope.terms = before
			b.fail(group.add(value))
		}
		hasDouble := slices.ContainsFunc(groups, func(group *candidates) bool { return group.typ == float64Type })
		if f := subject.family(); hasDouble && (f == familyInteger || f == familyFloat) && (!direct || subject.column == nil) {
			subject = b.cast(subject, float64Type) // Lance finds one type for the whole list
		}
		for _, group := range groups {
			terms = append(terms, b.lookUp(at, subject, group))
		}
		if b.err != nil {
			return nullNode(at, boolType)
		}
		return b.combine(at, true, terms...)
	})
}

func (b *binder) lookUp(at position, subject *node, group *candidates) *node {
	common := commonType(subject.typ, group.typ)
	if common == nil {
		return b.failf(group.first.position, "cannot compare %s with %s", describeNode(subject), describeNode(group.first))
	}
	var members []arrow.Array
	for _, member := range group.nodes(at) {
		members = append(members, b.cast(member, common).constant)
	}
	if b.err != nil {
		return nullNode(at, boolType)
	}
	var contains operation
	switch f := familyOf(common); {
	case f == familyBool:
		contains = setOf(boolsOf, members)
	case f == familyFloat:
		contains = setOf(ranksOf, members)
	case f == familyDecimal:
		contains = setOf(decimalsOf, members)
	case f.isText():
		contains = setOf(textsOf, members)
	default:
		contains = setOf(intsOf, members)
	}
	lookup := memberLookup(subject, common, members)
	return b.deriveStrict(at, boolType, contains, b.cast(subject, common)).with(lookup)
}

func ranksOf(values arrow.Array) func(row int) int64 {
	floats := floatsOf(values)
	return func(row int) int64 { return floatRank(floats(row)) }
}

func setOf[T element](read func(arrow.Array) func(int) T, members []arrow.Array) operation {
	set := map[T]struct{}{}
	for _, values := range members {
		member := read(values)
		for i := range values.Len() {
			set[member(i)] = struct{}{}
		}
	}
	return unary(boolType, read, func(value T) (bool, error) {
		_, found := set[value]
		return found, nil
	})
}
