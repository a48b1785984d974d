package encoding

import (
	"hash/maphash"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lance-flight/lance-flight/wire"
)

var entrySeed = maphash.MakeSeed()

// keySource is the dictionary of an array that is being written.
type keySource struct {
	entries  block
	validity bitmap
	// mapping holds one more than the column's key of each entry that has one.
	mapping []uint32
}

func (s *shredder) openDictionary(data arrow.ArrayData) error {
	k, dictionary := s.values.dictionary, data.Dictionary()
	s.leaf = block{count: data.Len(), data: from(bufferOf(data, 1), data.Offset()*k.keyBytes), itemBits: 8 * k.keyBytes}
	s.keys = &keySource{blockOf(dictionary, 0), validityOf(dictionary, 0), make([]uint32, dictionary.Len())}
	// A small dictionary is a set of categories, which keeps its order and its unused members.
	if dictionary.Len() <= min(k.capacity, smallDictionary) {
		for i := range dictionary.Len() {
			if s.keys.validity.bytes == nil || s.keys.validity.isSet(i) {
				if _, err := s.keyOf(uint64(i)); err != nil {
					return err
				}
			}
		}
	}
	if s.keys.validity.bytes == nil {
		return nil
	}
	own := &s.nodes[len(s.nodes)-1].validity
	merged := make([]byte, bytesForBits(data.Len()))
	for i := range data.Len() {
		index := littleEndian(s.leaf.at(i))
		if (own.bytes == nil || own.isSet(i)) && (index >= uint64(dictionary.Len()) || s.keys.validity.isSet(int(index))) {
			bitutil.SetBit(merged, i)
		}
	}
	*own = bitmap{bytes: merged}
	return nil
}

func (s *shredder) keyOf(index uint64) (uint32, error) {
	if index >= uint64(len(s.keys.mapping)) {
		return 0, wire.Errorf(wire.BadRequest, "%w", errBadIndex)
	}
	if s.keys.mapping[index] == 0 {
		if err := s.countDistinct(s.keys.entries.at(int(index))); err != nil {
			return 0, err
		}
		key, err := s.values.dictionary.intern(nil, &s.keys.entries, int(index))
		if err != nil {
			return 0, err
		}
		s.keys.mapping[index] = key + 1
	}
	return s.keys.mapping[index] - 1, nil
}

// countDistinct refuses a file with more distinct values than its keys can tell apart: Lance joins the dictionaries of a
// file's pages when it reads, and fails if they do not fit.
func (w *ColumnWriter) countDistinct(entry []byte) error {
	capacity := w.values.dictionary.capacity
	if capacity > math.MaxUint16+1 {
		return nil
	}
	if w.distinct == nil {
		w.distinct = map[uint64]struct{}{}
	}
	if w.distinct[maphash.Bytes(entrySeed, entry)] = struct{}{}; len(w.distinct) > capacity {
		return wire.Errorf(wire.SchemaMismatch, "there are more distinct values than the type %s can number", w.dataType)
	}
	return nil
}

func (s *shredder) appendKeys(start, end int) (err error) {
	keys := s.values.extendKeys(end - start)
	for i := range keys {
		if keys[i], err = s.keyOf(littleEndian(s.leaf.at(start + i))); err != nil {
			return err
		}
	}
	return nil
}
