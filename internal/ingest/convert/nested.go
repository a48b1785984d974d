package convert

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

func (p planner) structs(c *Column, sent *arrow.StructType) (filler, error) {
	sources, err := matchFields(c.Path+".", sent.Fields(), fieldsOf(c.kind))
	if err != nil {
		return nil, err
	}
	return p.children(c, sent, sources)
}

// children fills each child of a struct from the sent child that sources names, or with nulls.
func (p planner) children(c *Column, sent *arrow.StructType, sources []int) (filler, error) {
	fillers := make([]filler, len(sources))
	for i, source := range sources {
		if source >= 0 {
			var err error
			if fillers[i], err = p.field(c.Children[i], sent.Field(source)); err != nil {
				return nil, err
			}
		}
	}
	return func(source arrow.ArrayData, start, end int) error {
		if err := c.gauge.spend(end - start); err != nil {
			return err
		}
		for i, fill := range fillers {
			var err error
			if fill == nil {
				err = c.Children[i].appendNulls(end - start)
			} else {
				err = fill(source.Children()[sources[i]], source.Offset()+start, source.Offset()+end)
			}
			if err != nil {
				return err
			}
		}
		c.added(end-start, false)
		return nil
	}, nil
}

func listsAgree(sent, wanted arrow.ListLikeType) bool {
	from, fromFixed := sent.(*arrow.FixedSizeListType)
	to, toFixed := wanted.(*arrow.FixedSizeListType)
	if fromFixed && toFixed {
		return from.Len() == to.Len()
	}
	return (sent.ID() == arrow.MAP) == (wanted.ID() == arrow.MAP)
}

func (p planner) lists(c *Column, sent arrow.ListLikeType) (filler, error) {
	items := c.Children[0]
	var fillItems filler
	var err error
	if entries, ok := sent.Elem().(*arrow.StructType); ok && sent.ID() == arrow.MAP {
		// A map's key and value are known by their place, whatever they are called.
		fillItems, err = p.children(items, entries, []int{0, 1})
	} else {
		fillItems, err = p.field(items, sent.ElemField())
	}
	if err != nil {
		return nil, err
	}
	fixed, toFixed := c.kind.(*arrow.FixedSizeListType)
	spanOf := listSpans(sent)
	return func(source arrow.ArrayData, start, end int) error {
		if err := c.gauge.spend((end - start) * listOverhead); err != nil {
			return err
		}
		// The items of neighbouring lists are converted together, from first to last.
		first, last := 0, 0
		for i := start; i < end; i++ {
			from, to := spanOf(source, source.Offset()+i)
			if toFixed && to-from != int(fixed.Len()) {
				return wire.Errorf(wire.SchemaMismatch, "column %q: a %s of %d items does not fit %s", c.Path, sent, to-from, fixed)
			}
			if from != last {
				if err := fillItems(source.Children()[0], first, last); err != nil {
					return err
				}
				first = from
			}
			last = to
			if err := c.gauge.room(last - first); err != nil {
				return err
			}
			if !toFixed {
				c.offsets = append(c.offsets, items.length+last-first)
			}
		}
		c.added(end-start, false)
		return fillItems(source.Children()[0], first, last)
	}, nil
}

// listSpans returns a function that gives the items of the list in slot i.
func listSpans(kind arrow.ListLikeType) func(source arrow.ArrayData, i int) (from, to int) {
	large := hasLargeOffsets(kind)
	switch kind := kind.(type) {
	case *arrow.FixedSizeListType:
		n := int(kind.Len())
		return func(_ arrow.ArrayData, i int) (int, int) { return i * n, (i + 1) * n }
	case *arrow.ListViewType, *arrow.LargeListViewType:
		return func(source arrow.ArrayData, i int) (int, int) {
			from := offsetAt(bufferOf(source, 1), large, i)
			return from, from + offsetAt(bufferOf(source, 2), large, i)
		}
	default:
		return func(source arrow.ArrayData, i int) (int, int) {
			offsets := bufferOf(source, 1)
			return offsetAt(offsets, large, i), offsetAt(offsets, large, i+1)
		}
	}
}
