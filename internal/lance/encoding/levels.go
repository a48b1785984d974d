package encoding

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lance-flight/lance-flight/wire"
)

// layerCode is how a page describes one layer of nesting: what it is, and which of null and empty occur in it.
type layerCode uint64

const (
	validItem layerCode = iota + 1
	validList
	nullableItem
	nullableList
	emptiableList
	nullableEmptiableList
)

func (c layerCode) isList() bool { return c != validItem && c != nullableItem }
func (c layerCode) hasNulls() bool {
	return c == nullableItem || c == nullableList || c == nullableEmptiableList
}
func (c layerCode) hasEmpties() bool { return c == emptiableList || c == nullableEmptiableList }

// maxLayers is far beyond any real schema, and keeps levels well inside 16 bits.
const maxLayers = 1024

// levelScheme says what a page's repetition and definition levels mean.
type levelScheme struct {
	// layers runs from the leaf outwards.
	layers         []layerLevels
	maxRep, maxDef uint16
}

type layerLevels struct {
	isList bool
	// lists counts the lists at this layer and inside it. An entry whose repetition is at least that opens a slot here.
	lists uint16
	// inside is the highest definition level of the layers inside this one, which leaves this one valid and not empty.
	inside uint16
	// null and empty are this layer's own levels, or 0.
	null, empty uint16
	// reach is the highest definition level that still has a slot here: the last before the next list outwards.
	reach uint16
}

func newLevelScheme(codes []layerCode) (levelScheme, error) {
	if len(codes) == 0 || len(codes) > maxLayers {
		return levelScheme{}, fmt.Errorf("it has %d layers", len(codes))
	}
	scheme := levelScheme{layers: make([]layerLevels, len(codes))}
	for i, code := range codes {
		if code < validItem || code > nullableEmptiableList {
			return levelScheme{}, wire.Errorf(wire.Unsupported, "layer kind %d is unknown", code)
		}
		layer := &scheme.layers[i]
		layer.isList, layer.inside = code.isList(), scheme.maxDef
		if layer.isList {
			scheme.maxRep++
		}
		layer.lists = scheme.maxRep
		if code.hasNulls() {
			scheme.maxDef++
			layer.null = scheme.maxDef
		}
		if code.hasEmpties() {
			scheme.maxDef++
			layer.empty = scheme.maxDef
		}
	}
	if codes[0].isList() {
		return levelScheme{}, errors.New("its innermost layer is a list")
	}
	reach := scheme.maxDef
	for i := len(codes) - 1; i >= 0; i-- {
		layer := &scheme.layers[i]
		layer.reach = reach
		if layer.isList {
			reach = layer.inside
		}
	}
	return scheme, nil
}

// maxVisible is the highest definition level whose entries have a value slot.
func (s *levelScheme) maxVisible() uint16 { return s.layers[0].reach }

// levels is a run of entries. A nil rep means that each is a row, and a nil def that each is present.
type levels struct {
	count    int
	rep, def []uint16
}

func (l levels) slice(start, end int) levels {
	l.count = end - start
	if l.rep != nil {
		l.rep = l.rep[start:end]
	}
	if l.def != nil {
		l.def = l.def[start:end]
	}
	return l
}

var errBadLevels = errors.New("its levels do not fit its layers")

func (s *levelScheme) check(l levels) error {
	switch {
	case l.count == 0:
	case (l.rep != nil) != (s.maxRep > 0),
		l.rep != nil && (len(l.rep) != l.count || slices.Max(l.rep) > s.maxRep),
		l.def != nil && (len(l.def) != l.count || slices.Max(l.def) > s.maxDef):
		return errBadLevels
	}
	return nil
}

// visible counts the entries that have a value slot.
func (s *levelScheme) visible(l levels) int {
	limit := s.maxVisible()
	if l.def == nil || limit == s.maxDef {
		return l.count
	}
	count := 0
	for _, def := range l.def {
		if def <= limit {
			count++
		}
	}
	return count
}

// LayerKind is a way in which one field holds another.
type LayerKind uint8

// The kinds of layer. A fixed-size list of primitives is no layer but a wide value; FixedList holds structs.
const (
	Struct LayerKind = iota
	List
	LargeList
	FixedList
)

// Layer is one of the fields that enclose a column's values.
type Layer struct {
	Kind LayerKind
	// Size is the length of a FixedList.
	Size int
}

func (l Layer) isList() bool { return l.Kind == List || l.Kind == LargeList }

// slots gathers the validity of one layer, and its offsets if it is a list.
type slots struct {
	Layer
	count int
	nulls nullMask
	// starts holds the first item of each list so far, and items counts them all.
	starts buffer
	items  int
	// phase is how far into a FixedList the next entry is.
	phase int
}

// appendItems adds the slots that l opens in a layer that is no list.
func (s *slots) appendItems(layer *layerLevels, l levels) {
	switch {
	case layer.lists == 0 && (l.def == nil || layer.reach == layer.inside && l.rep == nil):
		s.count += l.count
	case l.rep == nil:
		for i, def := range l.def {
			if def > layer.inside {
				s.nulls.setNull(s.count + i)
			}
		}
		s.count += l.count
	default:
		for i, rep := range l.rep {
			def := uint16(0)
			if l.def != nil {
				def = l.def[i]
			}
			if rep >= layer.lists && def <= layer.reach {
				if def > layer.inside {
					s.nulls.setNull(s.count)
				}
				s.count++
			}
		}
	}
}

// appendLists adds the lists that l opens.
func appendLists[T offset](s *slots, layer *layerLevels, l levels) {
	size := sizeOf[T]()
	opened := 0
	for _, rep := range l.rep {
		if rep >= layer.lists {
			opened++
		}
	}
	starts := view[T](s.starts.extend(opened*size, (s.nulls.expected+1)*size))
	added, items := 0, s.items
	for i, rep := range l.rep {
		def := uint16(0)
		if l.def != nil {
			def = l.def[i]
		}
		if rep >= layer.lists && def <= layer.reach {
			if def > layer.inside && def != layer.empty {
				s.nulls.setNull(s.count + added)
			}
			starts[added] = T(items)
			added++
		}
		if rep+1 >= layer.lists && def <= layer.inside {
			items++
		}
	}
	if items > math.MaxInt32 {
		panic(errTooLarge)
	}
	s.count, s.items = s.count+added, items
	s.starts.truncate(s.count * size)
}

func (s *slots) appendStart() {
	if s.Kind == LargeList {
		view[int64](s.starts.extend(8, 8*(s.nulls.expected+1)))[0] = int64(s.items)
	} else {
		view[int32](s.starts.extend(4, 4*(s.nulls.expected+1)))[0] = int32(s.items)
	}
}

// appendList adds one list of that many items.
func (s *slots) appendList(items int) {
	s.appendStart()
	if items > math.MaxInt32-s.items {
		panic(errTooLarge)
	}
	s.count++
	s.items += items
}

// collapse undoes a FixedList, which repeats each entry of its own and the outer layers once for every item.
func (s *slots) collapse(sc *scratch, layer *layerLevels, l levels) levels {
	var kept levels
	if l.rep != nil {
		kept.rep = view[uint16](sc.take(2 * (l.count + 1)))[:0]
	}
	if l.def != nil {
		kept.def = view[uint16](sc.take(2 * (l.count + 1)))[:0]
	}
	for i := range l.count {
		if l.rep != nil && l.rep[i] < layer.lists {
			continue
		}
		if s.phase == 0 {
			kept.count++
			if l.rep != nil {
				kept.rep = append(kept.rep, l.rep[i])
			}
			if l.def != nil {
				kept.def = append(kept.def, l.def[i])
			}
		}
		if s.phase++; s.phase == s.Size {
			s.phase = 0
		}
	}
	return kept
}
