package encoding

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lance-flight/lance-flight/internal/lance/encoding/fsst"
	"github.com/lance-flight/lance-flight/wire"
)

type valueKind uint8

const (
	// noValues is the kind of the null type and of a struct without children.
	noValues valueKind = iota
	fixedValues
	variableValues
	packedValues
	dictionaryValues
)

// values gathers the values of one column in Arrow's layout. Which of them are null is the business of the levels.
// The reader's become arrays without a copy; the writer's become a page.
type values struct {
	dataType arrow.DataType
	kind     valueKind
	count    int
	// expected is about how many values there will be in the end.
	expected int
	data     buffer

	itemBits int
	items    int
	lists    []valueList

	offsets buffer
	wide    bool

	fields []*values
	// stored gives each field's place among the children of the packed struct in the file, or -1.
	stored []int

	dictionary *keyed
}

// valueList is one depth of a fixed-size list.
type valueList struct {
	size int
	// items counts the slots at this depth in one value.
	items int
	nulls nullMask
}

func storageOf(dataType arrow.DataType) arrow.DataType {
	if extension, ok := dataType.(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return dataType
}

func errUnsupportedType(dataType arrow.DataType) error {
	return wire.Errorf(wire.Unsupported, "Lance has no encoding for the type %s", dataType)
}

func newValues(arena *Arena, dataType arrow.DataType) (*values, error) {
	v := &values{dataType: dataType, data: buffer{arena: arena}, offsets: buffer{arena: arena}}
	switch typ := storageOf(dataType).(type) {
	case *arrow.NullType:
	case *arrow.StringType, *arrow.BinaryType:
		v.kind = variableValues
	case *arrow.LargeStringType, *arrow.LargeBinaryType:
		v.kind, v.wide = variableValues, true
	case *arrow.DictionaryType:
		return v, v.initDictionary(arena, typ)
	case *arrow.StructType:
		return v, v.initPacked(arena, typ)
	default:
		return v, v.initFixed(arena, typ)
	}
	return v, nil
}

func (v *values) initPacked(arena *Arena, typ *arrow.StructType) error {
	for i, field := range typ.Fields() {
		child, err := newValues(arena, field.Type)
		if err != nil {
			return err
		}
		v.kind, v.fields, v.stored = packedValues, append(v.fields, child), append(v.stored, i)
	}
	return nil
}

func (v *values) initFixed(arena *Arena, typ arrow.DataType) error {
	v.kind, v.items = fixedValues, 1
	for {
		list, ok := typ.(*arrow.FixedSizeListType)
		if !ok {
			break
		}
		if list.Len() <= 0 || int(list.Len()) > maxBufferBytes/v.items {
			return errUnsupportedType(v.dataType)
		}
		v.items *= int(list.Len())
		v.lists = append(v.lists, valueList{int(list.Len()), v.items, nullMask{buffer: buffer{arena: arena}}})
		typ = storageOf(list.Elem())
	}
	if typ.ID() == arrow.NULL {
		return nil
	}
	fixed, ok := typ.(arrow.FixedWidthDataType)
	if !ok || typ.ID() == arrow.DICTIONARY || fixed.BitWidth() <= 0 || fixed.BitWidth() > maxBufferBytes/v.items {
		return errUnsupportedType(v.dataType)
	}
	v.itemBits = fixed.BitWidth()
	return nil
}

// expect announces about count more values, so that buffers are allocated once.
func (v *values) expect(count int) {
	v.expected = min(v.expected+count, maxBufferBytes)
	for i := range v.lists {
		v.lists[i].nulls.expected = v.expected * v.lists[i].items
	}
	for _, field := range v.fields {
		field.expect(count)
	}
}

func (v *values) valueBits() int { return v.itemBits * v.items }

func (v *values) expectedFixedBytes() int { return bytesForBits(v.expected * v.valueBits()) }

// extendFixed adds count values that are whole bytes and returns their room.
func (v *values) extendFixed(count int) []byte {
	v.count += count
	return v.data.extend(product(count, v.valueBits())/8, v.expectedFixedBytes())
}

// extendVariable returns the room for size bytes, which belong to the next count values.
func (v *values) extendVariable(size, count int) []byte {
	// The values so far foretell the size of the rest, but a few of them do so badly.
	need, known := len(v.data.bytes)+size, v.count+count
	expected := need
	if known < v.expected && need > cap(v.data.bytes) {
		foretold := float64(need) * 1.05 * float64(v.expected) / float64(max(known, 1))
		expected = int(min(foretold, float64(need)*float64(2*known+2)))
	}
	return v.data.extend(size, expected)
}

// extendOffsets adds count values and returns the room for their end offsets.
func extendOffsets[T offset](v *values, count int) []T {
	size := sizeOf[T]()
	if len(v.offsets.bytes) == 0 {
		clear(v.offsets.extend(size, (v.expected+1)*size))
	}
	v.count += count
	return view[T](v.offsets.extend(product(count, size), (v.expected+1)*size))
}

// appendEnds adds values whose bytes end at the given places, after adding shift to each.
func appendEnds[T offset](v *values, ends []T, shift int64) {
	if v.wide {
		shiftEnds(extendOffsets[int64](v, len(ends)), ends, shift)
	} else {
		shiftEnds(extendOffsets[int32](v, len(ends)), ends, shift)
	}
}

func shiftEnds[To, From offset](out []To, ends []From, shift int64) {
	out = out[:len(ends)]
	for i, end := range ends {
		out[i] = To(int64(end) + shift)
	}
}

func fill[T any](out []T, value T) {
	for i := range out {
		out[i] = value
	}
}

// appendZeros adds values that stand where the levels say null.
func (v *values) appendZeros(count int) {
	switch v.kind {
	case fixedValues:
		total := bytesForBits(product(v.count+count, v.valueBits()))
		clear(v.data.extend(total-len(v.data.bytes), v.expectedFixedBytes()))
		v.count += count
	case variableValues:
		if v.wide {
			fill(extendOffsets[int64](v, count), int64(len(v.data.bytes)))
		} else {
			fill(extendOffsets[int32](v, count), int32(len(v.data.bytes)))
		}
	case dictionaryValues:
		clear(v.extendKeys(count))
	case packedValues, noValues:
		for _, field := range v.fields {
			field.appendZeros(count)
		}
		v.count += count
	}
}

func (v *values) errMismatch() error {
	return fmt.Errorf("its values are not of the type %s", v.dataType)
}

// appendBlock adds the values of b from start up to end.
func (v *values) appendBlock(s *scratch, b *block, start, end int) error {
	switch {
	case start == end:
	case v.kind == noValues:
		v.count += end - start
	case v.kind == dictionaryValues:
		return v.appendAsKeys(s, b, start, end)
	case v.kind == packedValues && b.fields != nil:
		return v.appendFields(s, b, start, end)
	case v.kind == variableValues && b.offsets != nil:
		appendVariable(v, s, b, b.offsets[start:end+1])
	case v.kind == variableValues && b.wideOffsets != nil:
		appendVariable(v, s, b, b.wideOffsets[start:end+1])
	case v.kind == fixedValues && !b.isVariable() && b.fields == nil:
		return v.appendFixed(b, start, end)
	default:
		return v.errMismatch()
	}
	return nil
}

func (v *values) appendFields(s *scratch, b *block, start, end int) error {
	for i, field := range v.fields {
		switch place := v.stored[i]; {
		case place < 0:
			field.appendZeros(end - start)
		case place >= len(b.fields):
			return v.errMismatch()
		default:
			if err := field.appendBlock(s, &b.fields[place], start, end); err != nil {
				return err
			}
		}
	}
	v.count += end - start
	return nil
}

func appendVariable[T offset](v *values, s *scratch, b *block, offsets []T) {
	first, count := offsets[0], len(offsets)-1
	data, base := b.data[first:offsets[count]], int64(len(v.data.bytes))
	if b.symbols == nil {
		copy(v.extendVariable(len(data), count), data)
		appendEnds(v, offsets[1:], base-int64(first))
		return
	}
	starts := view[uint32](s.take(4 * (len(data) + 1)))
	if room := v.data.bytes[base:cap(v.data.bytes)]; len(room) >= fsst.MaxDecodedLen(len(data)) {
		v.extendVariable(b.symbols.Decode(room, starts, data), count)
	} else {
		text := s.take(fsst.MaxDecodedLen(len(data)))
		copy(v.extendVariable(b.symbols.Decode(text, starts, data), count), text)
	}
	if v.wide {
		decodedEnds(extendOffsets[int64](v, count), offsets, starts, base)
	} else {
		decodedEnds(extendOffsets[int32](v, count), offsets, starts, int32(base))
	}
}

// decodedEnds finds where strings end, from where their codes do and from where the text of each code starts.
func decodedEnds[To, From offset](out []To, offsets []From, starts []uint32, base To) {
	first := offsets[0]
	for i, end := range offsets[1:][:len(out)] {
		out[i] = base + To(starts[end-first])
	}
}

func (v *values) appendFixed(b *block, start, end int) error {
	count := end - start
	if b.itemBits == 0 {
		return v.appendNullItems(b, start, end)
	}
	boolsAsBytes := v.itemBits == 1 && b.itemBits == 8
	// A packed struct says only how wide a child is, not that it is a list.
	sameWidth := b.lists == nil && b.itemBits == v.valueBits() && b.itemBits%8 == 0 && v.itemBits != 1
	sameShape := (b.itemBits == v.itemBits || boolsAsBytes) && v.hasLists(b.lists)
	if !sameShape && !sameWidth {
		return v.errMismatch()
	}
	v.copyItemValidity(b, start, count)
	switch {
	case v.itemBits != 1:
		size := v.valueBits() / 8
		data := b.data[start*size : end*size]
		copy(v.extendFixed(count), data)
	case boolsAsBytes:
		at := v.count * v.items
		v.appendZeros(count)
		for i, value := range b.data[start*v.items : end*v.items] {
			bitutil.SetBitTo(v.data.bytes, at+i, value != 0)
		}
	default:
		source := bitmap{b.data, b.firstBit + start*v.items}
		v.data.appendBits(v.count*v.items, source, count*v.items, v.expectedFixedBytes())
		v.count += count
	}
	return nil
}

// adoptOrAppend takes b as all the values there will be, without a copy, if it can. Otherwise it appends b.
func (v *values) adoptOrAppend(s *scratch, b *block) error {
	if v.kind != fixedValues || b.count < v.expected || v.count > 0 || v.itemBits < 8 ||
		b.itemBits != v.itemBits || !v.hasLists(b.lists) || !v.data.adopt(b.data) {
		return v.appendBlock(s, b, 0, b.count)
	}
	v.copyItemValidity(b, 0, b.count)
	v.count = b.count
	return nil
}

func (v *values) hasLists(lists []blockList) bool {
	return slices.EqualFunc(v.lists, lists, func(have valueList, list blockList) bool { return have.size == list.size })
}

func (v *values) copyItemValidity(b *block, start, count int) {
	for i, list := range b.lists {
		items := v.lists[i].items
		v.lists[i].nulls.copyFrom(v.count*items, list.validity.skip(start*items), count*items)
	}
}

// appendNullItems adds fixed-size lists that hold nothing but nulls below the depths that b describes.
func (v *values) appendNullItems(b *block, start, end int) error {
	depth := max(len(b.lists), 1)
	if depth > len(v.lists) {
		return v.errMismatch()
	}
	for i, list := range b.lists {
		if list.size != v.lists[i].size {
			return v.errMismatch()
		}
	}
	count := end - start
	v.copyItemValidity(b, start, count)
	list := &v.lists[depth-1]
	list.nulls.setNulls(product(v.count, list.items), product(count, list.items))
	v.appendZeros(count)
	return nil
}

// block returns a view of the values, which are fixed or variable in width.
func (v *values) block() block {
	b := block{count: v.count, data: v.data.bytes, itemBits: v.itemBits}
	for i := range v.lists {
		list := &v.lists[i]
		b.lists = append(b.lists, blockList{size: list.size})
		if len(list.nulls.bytes) > 0 {
			list.nulls.cover(v.count * list.items)
			b.lists[i].validity.bytes = list.nulls.bytes
		}
	}
	if v.kind != variableValues {
		return b
	}
	v.appendZeros(0) // Even no values have one offset.
	if v.wide {
		b.wideOffsets = view[int64](v.offsets.bytes)
	} else {
		b.offsets = view[int32](v.offsets.bytes)
	}
	return b
}

// size returns the bytes that the values take.
func (v *values) size() int {
	size := len(v.data.bytes) + len(v.offsets.bytes)
	for i := range v.lists {
		size += len(v.lists[i].nulls.bytes)
	}
	for _, field := range v.fields {
		size += field.size()
	}
	if v.dictionary != nil {
		size += v.dictionary.size()
	}
	return size
}
