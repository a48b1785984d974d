package sql

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// listCall binds the functions whose first argument is a list.
func (b *binder) listCall(e *callExpr) *node {
	at, list := e.position, b.value(e.arguments[0])
	if list.family() != familyList {
		return b.failf(list.position, "expected a list but found %s", describeNode(list))
	}
	switch e.name {
	case "array_length":
		return b.deriveStrict(at, int64Type, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
			return mapRows(f, int64Type, operands, func(row int) (int64, error) {
				start, end := operands[0].(array.ListLike).ValueOffsets(row)
				return end - start, nil
			})
		}, list)
	case "array_element":
		return b.listElement(at, list, b.integer(b.value(e.arguments[1])))
	case "array_has", "array_contains":
		if wanted := b.value(e.arguments[1]); wanted.isNull() && wanted.parameter == nil {
			return nullNode(at, boolType)
		}
		return b.listHasAny(at, list, e.arguments[1:])
	}
	wanted, ok := e.arguments[1].(*listExpr)
	switch {
	case !ok:
		return b.failf(e.arguments[1].at(), "%s needs a list in brackets, such as ['a', 'b']", e.name)
	case len(wanted.items) == 0 && e.name == "array_has_all":
		return constantOf(at, boolType, true) // in Lance, even for a null list
	case len(wanted.items) == 0:
		return b.deriveStrict(at, boolType, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
			return mapRows(f, boolType, operands, func(int) (bool, error) { return false, nil })
		}, list)
	case e.name == "array_has_any":
		return b.listHasAny(at, list, wanted.items)
	}
	const termsPerItem = 8 // Each becomes a lookup of its own.
	b.count(at, termsPerItem*len(wanted.items))
	if b.err != nil {
		return nullNode(at, boolType)
	}
	return b.shared(list, func(list *node) *node {
		terms := make([]*node, len(wanted.items))
		for i := range terms {
			terms[i] = b.listHasAny(at, list, wanted.items[i:i+1])
		}
		return b.combine(at, false, terms...)
	})
}

func elementType(list *node) arrow.DataType {
	return workingType(list.typ.(arrow.ListLikeType).Elem())
}

// elementsOf returns the elements that a batch's lists hold, and the offset of the first.
func elementsOf(f *frame, lists array.ListLike) (arrow.Array, int64, error) {
	first, _ := lists.ValueOffsets(0)
	_, last := lists.ValueOffsets(lists.Len() - 1)
	elements, err := toWorkingType(f, array.NewSlice(lists.ListValues(), first, last))
	return elements, first, err
}

// listElement counts from 1, or from the end if the index is negative. Outside the list it gives null.
func (b *binder) listElement(at position, list, index *node) *node {
	if !familyOf(elementType(list)).isOrdered() {
		return b.failf(at, "cannot index a list of %s", describe(elementType(list)))
	}
	if index.constant != nil && !index.isNull() && intsOf(index.constant)(0) == 0 {
		return b.failf(index.position, "a list has no element 0; the first is [1]")
	}
	return b.deriveStrict(at, elementType(list), func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		lists, places, valid := operands[0].(array.ListLike), intsOf(operands[1]), validRows(f.rows, operands...)
		elements, first, err := elementsOf(f, lists)
		if err != nil {
			return nil, err
		}
		indices := make([]int64, f.rows)
		for row := range indices {
			start, end := lists.ValueOffsets(row)
			switch place := places(row); {
			case !bitutil.BitIsSet(valid, row), place == 0, place > end-start, place < start-end:
				indices[row] = -1
			case place > 0:
				indices[row] = start - first + place - 1
			default:
				indices[row] = end - first + place
			}
		}
		return gather(f, elements, indices)
	}, list, index)
}

// listHasAny looks up every element of the batch at once, as IN would, and then counts the hits of each list.
func (b *binder) listHasAny(at position, list *node, wanted []Expr) *node {
	slot := &column{}
	lookup := &binder{scope: b.scope}
	element := &node{position: at, typ: elementType(list), compute: slot.load}
	found := lookup.is(at, lookup.membership(at, element, wanted, false), true)
	if lookup.err != nil {
		b.fail(lookup.err)
	} else if len(lookup.columns) > 0 {
		return b.failf(wanted[0].at(), "only constants can be looked for in a list")
	}
	return b.deriveStrict(at, boolType, func(f *frame, operands []arrow.Array) (arrow.Array, error) {
		lists := operands[0].(array.ListLike)
		elements, first, err := elementsOf(f, lists)
		if err != nil {
			return nil, err
		}
		var hits []byte
		if elements.Len() > 0 && found.constant == nil {
			inner := newFrame(f.ctx, nil, elements.Len())
			inner.columns[slot] = elements
			marks, err := found.eval(inner)
			if err != nil {
				return nil, err
			}
			hits = rowsThatAre(marks, true)
		}
		return mapRows(f, boolType, operands, func(row int) (bool, error) {
			start, end := lists.ValueOffsets(row)
			return hits != nil && bitutil.CountSetBits(hits, int(start-first), int(end-start)) > 0, nil
		})
	}, list)
}
