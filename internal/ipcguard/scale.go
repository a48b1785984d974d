package ipcguard

import (
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lance-flight/lance-flight/wire"
)

// scale adds up what checked arrays would take as plain types. Dictionaries,
// views and runs repeat values for free, and a put has to spell them out.
type scale struct{ bytes int64 }

func (s *scale) overloaded() bool { return s.bytes > wire.MaxMessageBytes }

// weigh adds the slots from start to end. Each visit adds at least a byte, so the limit bounds its time too.
func (s *scale) weigh(data arrow.ArrayData, start, end int64) {
	s.bytes++
	if start == end || s.overloaded() {
		return
	}
	start, end = start+int64(data.Offset()), end+int64(data.Offset())
	count, buffers := end-start, data.Buffers()
	width := slotWidth(data.DataType())
	switch dataType := data.DataType().(type) {
	case *arrow.DictionaryType:
		s.weighIndexed(data, start, end)
	case *arrow.RunEndEncodedType:
		s.weighRuns(data, start, end)
	case arrow.BinaryViewDataType:
		s.bytes += 4 * count
		for i := start; i < end; i++ {
			if !isNull(buffers[0], i) {
				s.bytes += viewLength(buffers[1].Bytes(), i)
			}
		}
	case arrow.BinaryDataType:
		offsets := integersOf(buffers[1], dataType)
		s.bytes += width*count + offsets.at(end) - offsets.at(start)
	case *arrow.ListType, *arrow.LargeListType, *arrow.MapType:
		offsets := integersOf(buffers[1], dataType)
		s.bytes += width * count
		s.weigh(data.Children()[0], offsets.at(start), offsets.at(end))
	case *arrow.ListViewType, *arrow.LargeListViewType:
		offsets, sizes := integersOf(buffers[1], dataType), integersOf(buffers[2], dataType)
		s.bytes += width * count
		for i := start; i < end && !s.overloaded(); i++ {
			s.weigh(data.Children()[0], offsets.at(i), offsets.at(i)+sizes.at(i))
		}
	case *arrow.FixedSizeListType:
		s.bytes += count / 8
		s.weigh(data.Children()[0], start*int64(dataType.Len()), end*int64(dataType.Len()))
	case *arrow.StructType:
		s.bytes += count / 8
		for _, child := range data.Children() {
			s.weigh(child, start, end)
		}
	default:
		s.bytes += max(width*count, bitutil.BytesForBits(count))
	}
}

func (s *scale) weighIndexed(data arrow.ArrayData, start, end int64) {
	validity, indices := data.Buffers()[0], integersOf(data.Buffers()[1], data.DataType())
	values := data.Dictionary()
	nullBytes := nullSize(values.DataType())
	for i := start; i < end && !s.overloaded(); i++ {
		if isNull(validity, i) {
			s.bytes += nullBytes
			continue
		}
		index := indices.at(i)
		s.weigh(values, index, index+1)
	}
}

// nullSize is what a null takes: a fixed-size value keeps its room.
func nullSize(dataType arrow.DataType) int64 {
	size := slotWidth(dataType)
	switch dataType := dataType.(type) {
	case *arrow.FixedSizeListType:
		size = int64(dataType.Len()) * nullSize(dataType.Elem())
	case arrow.NestedType:
		for _, field := range dataType.Fields() {
			size += nullSize(field.Type)
		}
	}
	return min(max(size, 1), wire.MaxMessageBytes+1)
}

func (s *scale) weighRuns(data arrow.ArrayData, start, end int64) {
	runs, values := data.Children()[0], data.Children()[1]
	ends := integersOf(runs.Buffers()[1], runs.DataType())
	run := int64(sort.Search(runs.Len(), func(i int) bool { return ends.at(int64(i)) > start }))
	for ; start < end && !s.overloaded(); run++ {
		var one scale
		one.weigh(values, run, run+1)
		stop := min(ends.at(run), end)
		s.bytes += min(one.bytes, wire.MaxMessageBytes+1) * (stop - start)
		start = stop
	}
}
