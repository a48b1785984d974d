package scan

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// gatherDictionary copies the indices, and joins the dictionaries if the picks have more than one. Arrow's own unifier
// knows no large strings. The cutter has made sure that the index type can tell all entries apart.
func gatherDictionary(dataType *arrow.DictionaryType, picks []pick) (arrow.ArrayData, error) {
	indices, err := gather(dataType.IndexType, picks)
	if err != nil {
		return nil, err
	}
	defer indices.Release()
	var words arrow.ArrayData
	differs := func(p pick) bool { return p.data.Dictionary() != picks[0].data.Dictionary() }
	if len(picks) > 0 && !slices.ContainsFunc(picks, differs) {
		words = picks[0].data.Dictionary()
	} else {
		if words, err = gather(dataType.ValueType, unify(picks, indices)); err != nil {
			return nil, err
		}
		defer words.Release()
	}
	rows, nulls := indices.Len(), indices.NullN()
	return array.NewDataWithDictionary(dataType, rows, indices.Buffers(), nulls, 0, words.(*array.Data)), nil
}

// unify returns the distinct entries of the picks' dictionaries, and renumbers the gathered indices to match.
func unify(picks []pick, indices arrow.ArrayData) (entries []pick) {
	width, rest := indices.DataType().(arrow.FixedWidthDataType).Bytes(), indices.Buffers()[1].Bytes()
	numbers, renumbered := map[string]uint64{}, map[arrow.ArrayData][]uint64{}
	for _, p := range picks {
		words := p.data.Dictionary()
		mapping, known := renumbered[words]
		for i := 0; !known && i < words.Len(); i++ {
			entry := entryBytes(words, i)
			number, seen := numbers[string(entry)]
			if !seen {
				number, entries = uint64(len(entries)), append(entries, pick{words, i, i + 1})
				numbers[string(entry)] = number
			}
			mapping = append(mapping, number)
		}
		renumbered[words] = mapping
		for range p.end - p.start {
			var word [8]byte
			copy(word[:width], rest)
			// Only the index of a null can be out of range.
			if index := binary.LittleEndian.Uint64(word[:]); index < uint64(len(mapping)) {
				binary.LittleEndian.PutUint64(word[:], mapping[index])
			}
			rest = rest[copy(rest, word[:width]):]
		}
	}
	return entries
}

func entryBytes(words arrow.ArrayData, i int) []byte {
	switch t := words.DataType().(type) {
	case *arrow.BooleanType:
		if bitutil.BitIsSet(words.Buffers()[1].Bytes(), words.Offset()+i) {
			return []byte{1}
		}
		return nil
	case arrow.FixedWidthDataType:
		return words.Buffers()[1].Bytes()[(words.Offset()+i)*t.Bytes():][:t.Bytes()]
	}
	return words.Buffers()[2].Bytes()[itemOffset(words, i):itemOffset(words, i+1)]
}

// decodeDictionary stands in for Arrow's cast, which lacks some value types.
func decodeDictionary(values *array.Dictionary) (arrow.ArrayData, error) {
	words := values.Data().Dictionary()
	null := dataOf(array.MakeArrayOfNull(memory.DefaultAllocator, words.DataType(), 1))
	defer null.Release()
	picks := make([]pick, values.Len())
	for row := range picks {
		picks[row] = pick{null, 0, 1}
		if values.IsValid(row) {
			index := values.GetValueIndex(row)
			picks[row] = pick{words, index, index + 1}
		}
	}
	return gather(words.DataType(), picks)
}

// decodedSize adds up the entries that rows start to end name. An average would not do: every row may name the longest.
func decodedSize(data arrow.ArrayData, start, end int) (size int64) {
	words, width := data.Dictionary(), data.DataType().(arrow.FixedWidthDataType).BitWidth()/8
	for row := start; row < end; row++ {
		var word [8]byte
		copy(word[:width], data.Buffers()[1].Bytes()[(data.Offset()+row)*width:])
		if index := binary.LittleEndian.Uint64(word[:]); index < uint64(words.Len()) {
			size += byteSize(words, int(index), int(index)+1, true)
		}
	}
	return size
}

// keyLoad returns the largest share of its index type's range that any dictionary in data takes.
func keyLoad(data arrow.ArrayData) (load float64) {
	if t, ok := data.DataType().(*arrow.DictionaryType); ok {
		bits := t.IndexType.(arrow.FixedWidthDataType).BitWidth()
		if arrow.IsSignedInteger(t.IndexType.ID()) {
			bits--
		}
		return float64(data.Dictionary().Len()) / float64(uint64(1)<<min(bits, 31))
	}
	for _, child := range data.Children() {
		load = max(load, keyLoad(child))
	}
	return load
}

// admits counts a piece's dictionaries into the batch. It is false if the batch must end before the piece, because with
// those of the other fragments they might hold more entries than their index types can tell apart.
func (b *batch) admits(p *piece) bool {
	if p.keyLoad == 0 || p.countedIn == b {
		return true
	}
	if b.rows > 0 && b.keyLoad+p.keyLoad > 1 {
		return false
	}
	b.keyLoad, p.countedIn = b.keyLoad+p.keyLoad, b
	return true
}
