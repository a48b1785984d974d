package ipcguard

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/wire"
)

// Slots of the RecordBatch table.
const batchLength, batchNodes, batchBuffers, batchCompression, batchVariadicCounts = 0, 1, 2, 3, 4

// batch is one decoded message, and the cursor that decodes it: the nodes and
// buffers come in the order of a depth-first walk of the schema.
type batch struct {
	rows    int64
	columns []arrow.Array
	// bytes is the larger of what the columns hold and what they would hold as plain types.
	bytes int64

	body                   *memory.Buffer
	spans                  []span
	nodes, variadicCounts  vector
	nextNode, nextVariadic int64
	firstRow               int64
	viewBytes              int64
	references             []interface{ Release() }
}

func (b *batch) release() {
	for _, reference := range b.references {
		reference.Release()
	}
}

func (r *Reader) load(header table, body *memory.Buffer, columns []*column, firstRow int64) (*batch, error) {
	b := &batch{
		rows:           header.integer(batchLength, 8, 0),
		body:           body,
		nodes:          header.vector(batchNodes, 16),
		variadicCounts: header.vector(batchVariadicCounts, 8),
		firstRow:       firstRow,
	}
	buffers, compression := header.vector(batchBuffers, 16), header.table(batchCompression)
	compressed := header.has(batchCompression)
	if err := header.buffer.err; err != nil {
		return nil, err
	}
	var err error
	if b.spans, err = locateBuffers(buffers, int64(body.Len())); err != nil {
		return nil, err
	}
	if compressed {
		if b.body, b.spans, err = decompress(r.source, compression, body.Bytes(), b.spans); err != nil {
			return nil, err
		}
		b.references = append(b.references, b.body)
	}
	if err := b.decode(columns); err != nil {
		b.release()
		return nil, err
	}
	return b, nil
}

func (b *batch) decode(columns []*column) error {
	if err := b.checkLength(b.rows); err != nil {
		return err
	}
	var plain scale
	for _, c := range columns {
		data, err := b.array(c)
		if err != nil {
			return err
		}
		if int64(data.Len()) != b.rows {
			return c.fault("it has %d rows in a batch of %d", data.Len(), b.rows)
		}
		if plain.weigh(data, 0, b.rows); plain.overloaded() {
			return tooLargeExpanded("once its dictionaries, views and runs are spelled out")
		}
		values := array.MakeFromData(data)
		b.columns, b.references = append(b.columns, values), append(b.references, values)
	}
	if b.nextNode != b.nodes.count || len(b.spans) > 0 {
		return malformed("it has more columns or buffers than its schema")
	}
	b.bytes = max(plain.bytes, int64(b.body.Len()))
	return nil
}

// checkLength bounds the rows of null, empty-struct and run-end columns, which need no bytes per row.
func (b *batch) checkLength(length int64) error {
	if length < 0 {
		return malformed("it declares %d rows", length)
	}
	if length > max(8*int64(b.body.Len()), wire.MaxEmptyRows) {
		return wire.Errorf(wire.TooLarge, "the batch declares %d values in %d bytes, and the limit for values that take no bytes is %d; send smaller batches",
			length, b.body.Len(), wire.MaxEmptyRows)
	}
	return nil
}

// node is an array on its way to being checked.
type node struct {
	*column
	length, nulls int64
	// firstRow turns a slot of a top-level column into a row of the stream.
	firstRow int64
	buffers  []*memory.Buffer
	arrays   []arrow.ArrayData
}

func (b *batch) array(c *column) (arrow.ArrayData, error) {
	if b.nextNode == b.nodes.count {
		return nil, c.fault("the batch has no values for it")
	}
	n := &node{column: c, length: b.nodes.long(b.nextNode, 0), nulls: b.nodes.long(b.nextNode, 1), firstRow: b.firstRow}
	b.nextNode++
	if err := b.checkLength(n.length); err != nil {
		return nil, err
	}
	if n.nulls < 0 || n.nulls > n.length {
		return nil, c.fault("it declares %d nulls among %d values", n.nulls, n.length)
	}
	if err := b.takeBuffers(n); err != nil {
		return nil, err
	}
	for _, child := range c.children {
		data, err := b.array(child)
		if err != nil {
			return nil, err
		}
		n.arrays = append(n.arrays, data)
	}
	if err := n.checkValues(&b.viewBytes); err != nil {
		return nil, err
	}
	data := array.NewData(c.Type, int(n.length), n.buffers, n.arrays, int(n.nulls), 0)
	if c.dictionary != nil {
		data.SetDictionary(c.dictionary.current().Data())
	}
	b.references = append(b.references, data)
	return data, nil
}

// whole asks for a buffer however long it is.
const whole = -1

func (b *batch) takeBuffers(n *node) error {
	switch n.Type.ID() {
	case arrow.NULL:
		n.buffers, n.nulls = []*memory.Buffer{nil}, n.length
		return nil
	case arrow.RUN_END_ENCODED:
		n.buffers, n.nulls = []*memory.Buffer{nil}, 0
		return nil
	}
	if err := b.takeValidity(n); err != nil {
		return err
	}
	width := slotWidth(n.Type)
	switch n.Type.(type) {
	case *arrow.StructType, *arrow.FixedSizeListType:
		return nil
	case *arrow.BooleanType:
		return b.take(n, bitutil.BytesForBits(n.length))
	case *arrow.ListViewType, *arrow.LargeListViewType:
		return b.take(n, n.length*width, n.length*width)
	case *arrow.ListType, *arrow.LargeListType, *arrow.MapType:
		return b.takeOffsets(n, width)
	case arrow.BinaryViewDataType:
		return b.takeViews(n)
	case arrow.BinaryDataType:
		if err := b.takeOffsets(n, width); err != nil {
			return err
		}
		return b.take(n, whole)
	}
	return b.take(n, n.length*width)
}

// slotWidth is how many bytes each value has in an array's second buffer.
func slotWidth(dataType arrow.DataType) int64 {
	switch dataType.ID() {
	case arrow.NULL, arrow.BOOL, arrow.STRUCT, arrow.FIXED_SIZE_LIST, arrow.RUN_END_ENCODED:
		return 0
	case arrow.BINARY, arrow.STRING, arrow.LIST, arrow.LIST_VIEW, arrow.MAP:
		return 4
	case arrow.LARGE_BINARY, arrow.LARGE_STRING, arrow.LARGE_LIST, arrow.LARGE_LIST_VIEW:
		return 8
	case arrow.BINARY_VIEW, arrow.STRING_VIEW:
		return viewSize
	}
	return int64(dataType.(arrow.FixedWidthDataType).BitWidth() / 8)
}

// take gives the node its next buffers, each cut to the size that it must have.
func (b *batch) take(n *node, sizes ...int64) error {
	for _, size := range sizes {
		if len(b.spans) == 0 {
			return n.fault("the batch has too few buffers for it")
		}
		s := b.spans[0]
		b.spans = b.spans[1:]
		if size == whole {
			size = s.length
		}
		if s.length < size {
			return n.fault("a buffer has %d bytes where its %d values need %d", s.length, n.length, size)
		}
		buffer := memory.SliceBuffer(b.body, int(s.offset), int(size))
		n.buffers, b.references = append(n.buffers, buffer), append(b.references, buffer)
	}
	return nil
}

func (b *batch) takeValidity(n *node) error {
	if n.nulls == 0 {
		err := b.take(n, 0)
		n.buffers = append(n.buffers[:0], nil)
		return err
	}
	if err := b.take(n, bitutil.BytesForBits(n.length)); err != nil {
		return err
	}
	if marked := n.length - int64(bitutil.CountSetBits(n.buffers[0].Bytes(), 0, int(n.length))); marked != n.nulls {
		return n.fault("it declares %d nulls but marks %d", n.nulls, marked)
	}
	return nil
}

func (b *batch) takeOffsets(n *node, width int64) error {
	if n.length > 0 {
		return b.take(n, (n.length+1)*width)
	}
	// Some writers send no offsets for an empty array, and readers expect one.
	if err := b.take(n, 0); err != nil {
		return err
	}
	n.buffers[1] = memory.NewBufferBytes(make([]byte, width))
	return nil
}

func (b *batch) takeViews(n *node) error {
	if b.nextVariadic == b.variadicCounts.count {
		return n.fault("the batch does not say how many data buffers it has")
	}
	count := b.variadicCounts.long(b.nextVariadic, 0)
	b.nextVariadic++
	if count < 0 {
		return n.fault("it declares %d data buffers", count)
	}
	err := b.take(n, n.length*viewSize)
	for ; err == nil && count > 0; count-- {
		err = b.take(n, whole)
	}
	return err
}
