package encoding

import (
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

// shortEntry is the length up to which a dictionary's strings are copied with one fixed-size move.
const shortEntry = 16

// dictionary holds the distinct values of a page. One more entry, zero or empty, follows them and stands for null.
type dictionary struct {
	block
	// nulls marks the entries that are themselves null, which only format 2.0 has.
	nulls nullMask
	// longest is the length of the longest entry, if they vary.
	longest int
}

// newDictionary copies entries, so that the result can be kept.
func newDictionary(entries *block) (*dictionary, error) {
	if entries.lists != nil || entries.fields != nil || entries.symbols != nil {
		return nil, wire.Errorf(wire.Unsupported, "a dictionary of nested or FSST-compressed values")
	}
	d := &dictionary{block: block{count: entries.count, itemBits: entries.itemBits}}
	if !entries.isVariable() {
		if entries.itemBits == 0 {
			return nil, errors.New("its dictionary has no values")
		}
		d.data = append(append(d.data, entries.data...), make([]byte, bytesForBits(entries.itemBits))...)
		d.firstBit = entries.firstBit
		return d, nil
	}
	if len(entries.data) > maxBufferBytes-shortEntry {
		return nil, errTooLarge
	}
	d.data = make([]byte, 0, len(entries.data)+shortEntry)
	d.offsets = make([]int32, entries.count+2)
	for i := range entries.count {
		d.data = append(d.data, entries.at(i)...)
		d.offsets[i+1] = int32(len(d.data))
		d.longest = max(d.longest, len(entries.at(i)))
	}
	d.offsets[entries.count+1] = int32(len(d.data))
	return d, nil
}

func (d *dictionary) memorySize() int64 { return int64(cap(d.data) + 4*len(d.offsets)) }

var errBadIndex = errors.New("a dictionary index is out of bounds")

// indicesOf widens the indices of b from start up to end into memory that may be changed.
func indicesOf(s *scratch, b *block, start, end int) ([]uint32, error) {
	indices := view[uint32](s.take(4 * (end - start)))
	if b.isVariable() || b.lists != nil || b.fields != nil {
		return nil, errBadIndex
	}
	switch b.itemBits {
	case 8:
		convert(indices, b.data[start:end])
	case 16:
		convert(indices, view[uint16](b.data)[start:end])
	case 32:
		copy(indices, view[uint32](b.data)[start:end])
	case 64:
		for i, index := range view[uint64](b.data)[start:end] {
			indices[i] = uint32(min(index, math.MaxUint32))
		}
	default:
		return nil, errBadIndex
	}
	return indices, nil
}

func convert[From, To uint8 | uint16 | uint32 | uint64](out []To, in []From) {
	out = out[:len(in)]
	for i, value := range in {
		out[i] = To(value)
	}
}

// appendEntries adds the dictionary's entries at these indices. nulls tells which of the new values are null: their
// indices mean nothing.
func (v *values) appendEntries(s *scratch, d *dictionary, indices []uint32, nulls *nullMask) error {
	if err := d.check(indices, nulls, v.count); err != nil {
		return err
	}
	switch {
	case v.kind == dictionaryValues:
		return v.appendKeys(s, d, indices)
	case v.kind == variableValues && d.isVariable() && v.wide:
		gatherVariable[int64](v, d, indices)
	case v.kind == variableValues && d.isVariable():
		gatherVariable[int32](v, d, indices)
	case v.kind == fixedValues && v.itemBits >= 8 && d.itemBits == v.valueBits():
		gatherFixed(v.extendFixed(len(indices)), d.data, d.itemBits/8, indices)
	default:
		for _, index := range indices {
			if err := v.appendBlock(s, &d.block, int(index), int(index)+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// check refuses an index past the entries. It points those of nulls, counted from first, at the entry for null.
func (d *dictionary) check(indices []uint32, nulls *nullMask, first int) error {
	count := uint32(d.count)
	if len(nulls.bytes)*8 <= first {
		if slices.ContainsFunc(indices, func(index uint32) bool { return index >= count }) {
			return errBadIndex
		}
		return nil
	}
	for i, index := range indices {
		if nulls.isNull(first + i) {
			indices[i] = count
		} else if index >= count {
			return errBadIndex
		}
	}
	return nil
}

func gatherFixed(out, entries []byte, size int, indices []uint32) {
	switch size {
	case 4:
		gather(view[uint32](out), view[uint32](entries), indices)
	case 8:
		gather(view[uint64](out), view[uint64](entries), indices)
	default:
		for i, index := range indices {
			copy(out[i*size:][:size], entries[int(index)*size:])
		}
	}
}

func gather[T any](out, entries []T, indices []uint32) {
	out = out[:len(indices)]
	for i, index := range indices {
		out[i] = entries[index]
	}
}

func gatherVariable[T offset](v *values, d *dictionary, indices []uint32) {
	at, size := len(v.data.bytes), d.longest*len(indices)
	if size+shortEntry > cap(v.data.bytes)-at {
		size = 0
		for _, index := range indices {
			size += int(d.offsets[index+1] - d.offsets[index])
		}
	}
	v.extendVariable(size+shortEntry, len(indices))
	v.data.truncate(copyEntries(v.data.bytes, at, extendOffsets[T](v, len(indices)), d, indices))
}

// copyEntries writes entries from a place in out on, and returns where they end. Both out and the dictionary have
// shortEntry bytes to spare.
func copyEntries[T offset](out []byte, at int, ends []T, d *dictionary, indices []uint32) int {
	offsets, entries := d.offsets, d.data[:cap(d.data)]
	ends = ends[:len(indices)]
	if d.longest > shortEntry {
		for i, index := range indices {
			at += copy(out[at:], entries[offsets[index]:offsets[index+1]])
			ends[i] = T(at)
		}
		return at
	}
	for i, index := range indices {
		start := int(offsets[index])
		*(*[shortEntry]byte)(out[at : at+shortEntry]) = [shortEntry]byte(entries[start : start+shortEntry])
		at += int(offsets[index+1]) - start
		ends[i] = T(at)
	}
	return at
}

// keyed is the dictionary of a column whose type is a dictionary: the union of those of its pages or batches. The
// column's own data holds a uint32 key for each value.
type keyed struct {
	entries *values
	// keys finds an entry by its bytes. It is filled only once a second dictionary is met.
	keys    map[string]uint32
	indexed int
	// capacity is how many entries the type's keys can tell apart.
	capacity int
	keyBytes int

	merged  *dictionary
	mapping []uint32
}

func (v *values) initDictionary(arena *Arena, typ *arrow.DictionaryType) error {
	entries, err := newValues(arena, typ.ValueType)
	if err != nil {
		return err
	}
	index, ok := typ.IndexType.(arrow.FixedWidthDataType)
	if !ok || !arrow.IsInteger(index.ID()) || entries.lists != nil || entries.kind != fixedValues && entries.kind != variableValues {
		return errUnsupportedType(typ)
	}
	bits := index.BitWidth()
	if arrow.IsSignedInteger(index.ID()) {
		bits--
	}
	v.kind, v.dictionary = dictionaryValues, &keyed{entries: entries, capacity: 1 << min(bits, 31), keyBytes: index.Bytes()}
	return nil
}

// mapEntryBytes is about what a Go map spends on an entry beside its key's bytes.
const mapEntryBytes = 40

func (k *keyed) size() int { return 2*k.entries.size() + mapEntryBytes*k.entries.count }

func (v *values) extendKeys(count int) []uint32 {
	v.count += count
	return view[uint32](v.data.extend(product(count, 4), 4*v.expected))
}

// find returns the key of an entry.
func (k *keyed) find(entry []byte) (uint32, bool) {
	if k.indexed < k.entries.count {
		if k.keys == nil {
			k.keys = make(map[string]uint32, k.entries.count)
		}
		for entries := k.entries.block(); k.indexed < entries.count; k.indexed++ {
			k.keys[string(entries.at(k.indexed))] = uint32(k.indexed)
		}
	}
	key, ok := k.keys[string(entry)]
	return key, ok
}

// intern returns the key of value i of b, which it adds if it is new.
func (k *keyed) intern(s *scratch, b *block, i int) (uint32, error) {
	if key, ok := k.find(b.at(i)); ok {
		return key, nil
	}
	key := uint32(k.entries.count)
	return key, k.entries.appendBlock(s, b, i, i+1)
}

// appendAsKeys adds plain values to a column of dictionary type.
func (v *values) appendAsKeys(s *scratch, b *block, start, end int) error {
	plain, err := newValues(nil, v.dictionary.entries.dataType)
	if err != nil {
		return err
	}
	if err := plain.appendBlock(s, b, start, end); err != nil {
		return err
	}
	decoded, keys := plain.block(), v.extendKeys(plain.count)
	for i := range keys {
		if keys[i], err = v.dictionary.intern(s, &decoded, i); err != nil {
			return err
		}
	}
	return nil
}

func (v *values) appendKeys(s *scratch, d *dictionary, indices []uint32) error {
	k := v.dictionary
	if k.merged != d {
		if err := k.merge(s, d); err != nil {
			return err
		}
	}
	gather(v.extendKeys(len(indices)), k.mapping, indices)
	return nil
}

// merge adds a page's dictionary, whole and in order, because the order of an ordered dictionary is part of its meaning.
func (k *keyed) merge(s *scratch, d *dictionary) (err error) {
	k.merged, k.mapping = d, make([]uint32, d.count+1)
	if k.entries.count == 0 && len(d.nulls.bytes) == 0 {
		for i := range d.count {
			k.mapping[i] = uint32(i)
		}
		return k.entries.appendBlock(s, &d.block, 0, d.count)
	}
	for i := range d.count {
		if d.nulls.isNull(i) {
			continue
		}
		if k.mapping[i], err = k.intern(s, &d.block, i); err != nil {
			return err
		}
	}
	return nil
}

// smallDictionary is the number of entries that are worth keeping even where few are used.
const smallDictionary = 4096

// dropUnused removes the entries that no valid value refers to, keeping the order of the rest.
func (v *values) dropUnused(nulls *nullMask) error {
	k, keys := v.dictionary, view[uint32](v.data.bytes)
	used, mapping := make([]bool, k.entries.count), make([]uint32, k.entries.count+1)
	for i, key := range keys {
		if !nulls.isNull(i) && int(key) < len(used) {
			used[key] = true
		}
	}
	kept, err := newValues(k.entries.data.arena, k.entries.dataType)
	if err != nil {
		return err
	}
	entries := k.entries.block()
	for i := range used {
		if used[i] {
			mapping[i] = uint32(kept.count)
			if err := kept.appendBlock(nil, &entries, i, i+1); err != nil {
				return err
			}
		}
	}
	gather(keys, mapping, keys)
	*k = keyed{entries: kept, capacity: k.capacity, keyBytes: k.keyBytes}
	return nil
}

// narrowKeys returns the keys at the width of the column's type.
func (v *values) narrowKeys() *buffer {
	keys := view[uint32](v.data.bytes)
	if v.dictionary.keyBytes == 4 {
		return &v.data
	}
	narrow := &buffer{arena: v.data.arena}
	out := narrow.extend(product(len(keys), v.dictionary.keyBytes), 0)
	switch v.dictionary.keyBytes {
	case 1:
		convert(out, keys)
	case 2:
		convert(view[uint16](out), keys)
	default:
		convert(view[uint64](out), keys)
	}
	return narrow
}
