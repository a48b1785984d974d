package ipcguard

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/wire"
)

// integers reads offsets, sizes, indices or run ends of any width.
type integers struct {
	bytes    []byte
	width    int64
	unsigned bool
}

func integersOf(buffer *memory.Buffer, dataType arrow.DataType) integers {
	if dictionary, ok := dataType.(*arrow.DictionaryType); ok {
		dataType = dictionary.IndexType
	}
	return integers{bytes: buffer.Bytes(), width: slotWidth(dataType), unsigned: arrow.IsUnsignedInteger(dataType.ID())}
}

// at returns a negative number for an unsigned one that does not fit, which no check accepts.
func (v integers) at(i int64) int64 {
	var word uint64
	switch v.width {
	case 8:
		return int64(binary.LittleEndian.Uint64(v.bytes[8*i:]))
	case 4:
		word = uint64(binary.LittleEndian.Uint32(v.bytes[4*i:]))
	case 2:
		word = uint64(binary.LittleEndian.Uint16(v.bytes[2*i:]))
	default:
		word = uint64(v.bytes[i])
	}
	if v.unsigned {
		return int64(word)
	}
	unused := 64 - 8*v.width
	return int64(word<<unused) >> unused
}

func isNull(validity *memory.Buffer, i int64) bool {
	return validity != nil && validity.Len() > 0 && bitutil.BitIsNotSet(validity.Bytes(), int(i))
}

func (n *node) faultAt(slot int64, format string, args ...any) error {
	problem := fmt.Sprintf(format, args...)
	if n.parent == nil {
		return n.fault("row %d: %s", n.firstRow+slot, problem)
	}
	return n.fault("value %d of the batch that starts at row %d: %s", slot, n.firstRow, problem)
}

// checkValues checks what the buffers hold. Their sizes, and the children, are checked already.
func (n *node) checkValues(viewBytes *int64) error {
	switch dataType := n.Type.(type) {
	case *arrow.DictionaryType:
		return n.checkIndices()
	case arrow.BinaryViewDataType:
		return n.checkViews(dataType.IsUtf8(), viewBytes)
	case arrow.BinaryDataType:
		if err := n.checkOffsets(int64(n.buffers[2].Len())); err != nil || !dataType.IsUtf8() {
			return err
		}
		return n.checkText()
	case *arrow.MapType:
		if entries := n.arrays[0]; entries.NullN() > 0 || entries.Children()[0].NullN() > 0 {
			return n.fault("a map has a null key")
		}
		return n.checkOffsets(int64(n.arrays[0].Len()))
	case *arrow.ListType, *arrow.LargeListType:
		return n.checkOffsets(int64(n.arrays[0].Len()))
	case *arrow.ListViewType, *arrow.LargeListViewType:
		return n.checkListViews()
	case *arrow.FixedSizeListType:
		return n.checkChildLengths(n.length * int64(dataType.Len()))
	case *arrow.StructType:
		return n.checkChildLengths(n.length)
	case *arrow.RunEndEncodedType:
		return n.checkRuns()
	}
	return nil
}

func (n *node) checkChildLengths(needed int64) error {
	for i, child := range n.arrays {
		if int64(child.Len()) < needed {
			return n.children[i].fault("it has %d values where its parent needs %d", child.Len(), needed)
		}
	}
	return nil
}

func (n *node) checkOffsets(limit int64) error {
	offsets := integersOf(n.buffers[1], n.Type)
	start := offsets.at(0)
	for i := range n.length {
		end := offsets.at(i + 1)
		if start < 0 || end < start || end > limit {
			return n.faultAt(i, "offsets %d to %d are not in order within %d", start, end, limit)
		}
		start = end
	}
	return nil
}

func (n *node) checkText() error {
	offsets, text := integersOf(n.buffers[1], n.Type), n.buffers[2].Bytes()
	last := offsets.at(n.length)
	// When all the text is valid, a value is valid unless it is cut inside a character.
	allValid := utf8.Valid(text[offsets.at(0):last])
	start := offsets.at(0)
	for i := range n.length {
		end := offsets.at(i + 1)
		cutWell := allValid && (start == end || utf8.RuneStart(text[start]) && (end == last || utf8.RuneStart(text[end])))
		if !cutWell && !isNull(n.buffers[0], i) && !utf8.Valid(text[start:end]) {
			return n.faultAt(i, "the text is not UTF-8")
		}
		start = end
	}
	return nil
}

func (n *node) checkIndices() error {
	indices, size := integersOf(n.buffers[1], n.Type), int64(n.dictionary.current().Len())
	for i := range n.length {
		if index := indices.at(i); (index < 0 || index >= size) && !isNull(n.buffers[0], i) {
			return n.faultAt(i, "index %d is outside its dictionary of %d", index, size)
		}
	}
	return nil
}

// A view is a length, then either the value itself or its prefix, buffer and offset.
const viewSize, viewInlineSize, viewPrefixSize = 16, 12, 4

func viewLength(views []byte, i int64) int64 {
	return int64(int32(binary.LittleEndian.Uint32(views[i*viewSize:])))
}

// checkViews adds to viewBytes as it goes, since many views of one long text would otherwise take hours to check.
func (n *node) checkViews(isText bool, viewBytes *int64) error {
	views, data := n.buffers[1].Bytes(), n.buffers[2:]
	for i := range n.length {
		if isNull(n.buffers[0], i) {
			continue
		}
		length, view := viewLength(views, i), views[i*viewSize+4:(i+1)*viewSize]
		if length < 0 {
			return n.faultAt(i, "a view declares %d bytes", length)
		}
		value := view[:min(length, viewInlineSize)]
		if length > viewInlineSize {
			buffer, offset := int64(binary.LittleEndian.Uint32(view[4:])), int64(binary.LittleEndian.Uint32(view[8:]))
			if buffer >= int64(len(data)) || offset+length > int64(data[buffer].Len()) {
				return n.faultAt(i, "a view of %d bytes at %d in buffer %d lies outside the data", length, offset, buffer)
			}
			if value = data[buffer].Bytes()[offset : offset+length]; !bytes.HasPrefix(value, view[:viewPrefixSize]) {
				return n.faultAt(i, "a view's prefix differs from its value")
			}
		}
		if *viewBytes += length; *viewBytes > wire.MaxMessageBytes {
			return tooLargeExpanded("once its views are spelled out")
		}
		if isText && !utf8.Valid(value) {
			return n.faultAt(i, "the text is not UTF-8")
		}
	}
	return nil
}

func (n *node) checkListViews() error {
	offsets, sizes := integersOf(n.buffers[1], n.Type), integersOf(n.buffers[2], n.Type)
	limit := int64(n.arrays[0].Len())
	for i := range n.length {
		if offset, size := offsets.at(i), sizes.at(i); offset < 0 || size < 0 || offset > limit-size {
			return n.faultAt(i, "%d items at %d lie outside its %d", size, offset, limit)
		}
	}
	return nil
}

func (n *node) checkRuns() error {
	runs, values := n.arrays[0], n.arrays[1]
	if runs.NullN() > 0 || values.Len() < runs.Len() {
		return n.fault("its %d runs have %d null ends and %d values", runs.Len(), runs.NullN(), values.Len())
	}
	ends := integersOf(runs.Buffers()[1], runs.DataType())
	var covered int64
	for i := range int64(runs.Len()) {
		end := ends.at(i)
		if end <= covered {
			return n.fault("run %d ends at %d, which is not after %d", i, end, covered)
		}
		covered = end
	}
	if covered < n.length {
		return n.fault("its runs cover %d of %d values", covered, n.length)
	}
	return nil
}
