package encoding

import (
	"errors"
	"fmt"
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
		l.rep != nil && (len(l.rep) != l.count || exceeds(l.rep, s.maxRep)),
		l.def != nil && (len(l.def) != l.count || exceeds(l.def, s.maxDef)):
		return errBadLevels
	}
	return nil
}

// exceeds reports whether any level is above limit. Their bits together usually show that none can be.
func exceeds(levels []uint16, limit uint16) bool {
	var all uint64
	for _, four := range view[uint64](bytesOf(levels)) {
		all |= four
	}
	for _, level := range levels[len(levels)&^3:] {
		all |= uint64(level)
	}
	return uint16(all|all>>16|all>>32|all>>48) > limit && slices.Max(levels) > limit
}

// oneIf lets loops over levels count without branches, which would be mispredicted at every list and null.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// visible counts the entries that have a value slot.
func (s *levelScheme) visible(l levels) int {
	limit := s.maxVisible()
	if l.def == nil || limit == s.maxDef {
		return l.count
	}
	count := 0
	for _, def := range l.def {
		count += oneIf(def <= limit)
	}
	return count
}
