package encoding

import (
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/pb"
	"github.com/lance-flight/lance-flight/wire"
)

// wideValueBytes is the size from which values are stored one by one, and not in chunks.
const wideValueBytes = 256

// content says what a column stores of its arrays.
type content uint8

const (
	// plainContent is the values. A struct with children is packed.
	plainContent content = iota
	// jsonContent is strings, in Lance's binary form of JSON.
	jsonContent
	// legacyBlobContent is the position and size of descriptors, whose blobs are all inline and in row order.
	legacyBlobContent
	// These are what format 2.0 stores for a field with children: the lengths, and nothing.
	listContent
	structContent
)

// contentOf returns what a field's column stores in a format, and the type of that.
func contentOf(field *lance.Field, format string) (content, arrow.DataType) {
	switch shape := field.Shape(); {
	case field.IsJSON():
		return jsonContent, StoredJSON
	case shape == lance.Blob && format != lance.Format22:
		return legacyBlobContent, legacyPair
	case shape == lance.Leaf || shape == lance.Blob || field.IsPacked() || format != lance.Format20:
		return plainContent, field.StoredType()
	case shape == lance.Struct:
		return structContent, arrow.Null
	}
	return listContent, arrow.PrimitiveTypes.Uint64
}

// ColumnWriter gathers the rows of one column until they are made into a page.
type ColumnWriter struct {
	format    string
	content   content
	dataType  arrow.DataType
	enclosing []*lance.Field
	// full gives every layer a level for null and every list one for empty. A page keeps only those that it uses.
	full levelScheme
	// distinct holds a hash of each value that the file has had, for a dictionary type with narrow keys.
	distinct map[uint64]struct{}

	rows    int
	values  *values
	entries levels
}

// EncodedPage is a page that is ready to be stored.
type EncodedPage struct {
	Rows     uint64
	Buffers  [][]byte
	Encoding []byte
}

// NewColumnWriter returns a writer of a field that lies inside the enclosing ones, outermost first.
func NewColumnWriter(format string, field *lance.Field, enclosing []*lance.Field) (*ColumnWriter, error) {
	content, stored := contentOf(field, format)
	w := &ColumnWriter{format: format, content: content, dataType: field.StoredType(), enclosing: enclosing}
	codes := []layerCode{nullableItem}
	for _, outer := range slices.Backward(enclosing) {
		if nestingOf(outer).isList() {
			codes = append(codes, nullableEmptiableList)
		} else {
			codes = append(codes, nullableItem)
		}
	}
	var err error
	if w.full, err = newLevelScheme(codes); err != nil {
		return nil, wire.Errorf(wire.Unsupported, "%w", err)
	}
	if w.values, err = newValues(nil, stored); err != nil {
		return nil, err
	}
	if content == legacyBlobContent {
		w.values.stored = []int{descriptorPosition, descriptorSize}
	}
	for _, field := range w.values.fields {
		if field.kind != variableValues && (field.kind != fixedValues || field.itemBits < 8) {
			return nil, wire.Errorf(wire.Unsupported, "Lance cannot pack a struct that holds %s", field.dataType)
		}
	}
	if w.isEmptyStruct() && w.full.maxRep > 0 {
		return nil, errEmptyStruct
	}
	return w, nil
}

// Encoding returns the column's own description. It says nothing, but for the legacy blobs of format 2.0.
func (w *ColumnWriter) Encoding() []byte {
	plain := pb.AppendBytes(nil, 1, []byte{})
	if w.content == legacyBlobContent && w.format == lance.Format20 {
		return wrap(columnType, pb.AppendBytes(nil, 3, pb.AppendBytes(nil, 1, plain)))
	}
	return wrap(columnType, plain)
}

var errEmptyStruct = wire.Errorf(wire.Unsupported, "Lance cannot store a struct without children that is null or in a list")

func (w *ColumnWriter) isEmptyStruct() bool {
	fields, isStruct := w.dataType.(*arrow.StructType)
	return isStruct && fields.NumFields() == 0
}

// Size returns the bytes that are waiting to become a page.
func (w *ColumnWriter) Size() int {
	return w.values.size() + 2*len(w.entries.rep) + 2*len(w.entries.def)
}

// Held returns the memory that the column takes, with its room to grow.
func (w *ColumnWriter) Held() int {
	return w.values.size() + w.values.spare() + 2*cap(w.entries.rep) + 2*cap(w.entries.def)
}

func (v *values) spare() int {
	spare := cap(v.data.bytes) - len(v.data.bytes) + cap(v.offsets.bytes) - len(v.offsets.bytes)
	for _, field := range v.fields {
		spare += field.spare()
	}
	return spare
}

// Shrink frees the memory that an empty column has kept for its next page.
func (w *ColumnWriter) Shrink() { w.values.clear(0) }

// Empty reports whether no rows are waiting.
func (w *ColumnWriter) Empty() bool { return w.rows == 0 }

// pageBuffers holds the memory that pages are encoded into, which all writers share.
var pageBuffers = sync.Pool{New: func() any { return new([]byte) }}

// maxReusedBytes keeps the buffer of one huge value from being held on to.
const maxReusedBytes = 12 << 20

// Flush makes a page of the waiting rows, of which there must be some. Its buffers are valid until store returns.
// The column keeps its memory for the next page.
func (w *ColumnWriter) Flush(store func(EncodedPage)) (err error) {
	defer catchTooLarge(&err)
	if w.format == lance.Format20 {
		err = w.storeArray(store)
	} else {
		err = w.storeLayouts(store)
	}
	w.rows, w.entries = 0, levels{}
	w.values.clear(maxReusedBytes)
	return err
}

// storeLayouts stores the waiting rows with their levels, as formats from 2.1 on do.
func (w *ColumnWriter) storeLayouts(store func(EncodedPage)) (err error) {
	out := pageBuffers.Get().(*[]byte)
	defer pageBuffers.Put(out)
	copies := copiesOf(w.enclosing)
	p := &pageWriter{rows: product(w.rows, copies), copies: copies, entries: w.entries, values: w.values, out: *out}
	p.narrow, p.codes = w.format == lance.Format21, w.usedLayers()
	if p.scheme, err = newLevelScheme(p.codes); err != nil {
		return err
	}
	p.renumber(&w.full)
	if w.isEmptyStruct() {
		if p.entries.def != nil {
			return errEmptyStruct
		}
		p.codes = []layerCode{nullableItem}
	}
	if w.content == legacyBlobContent {
		store(p.legacyBlobs())
		return nil
	}
	if p.narrow && p.values.kind == packedValues {
		p.values = p.values.interleave()
	}
	if err := p.write(store); err != nil {
		return err
	}
	if cap(p.out) <= maxReusedBytes {
		*out = p.out
	}
	return nil
}

// clear empties the values. They keep their buffers if those are no larger than limit.
func (v *values) clear(limit int) {
	v.count = 0
	if cap(v.data.bytes)+cap(v.offsets.bytes) > limit {
		v.data, v.offsets = buffer{}, buffer{}
	}
	v.data.truncate(0)
	v.offsets.truncate(0)
	for i := range v.lists {
		v.lists[i].nulls = nullMask{}
	}
	for _, field := range v.fields {
		field.clear(limit)
	}
	if k := v.dictionary; k != nil {
		k.entries.clear(0)
		k.keys, k.indexed = nil, 0
	}
}

// usedLayers describes the layers by which of null and empty occur in them.
func (w *ColumnWriter) usedLayers() []layerCode {
	used := make([]bool, w.full.maxDef+1)
	for _, def := range w.entries.def {
		used[def] = true
	}
	codes := make([]layerCode, len(w.full.layers))
	// As in Lance's own files, a null struct makes its children nullable too. Its reader has seen nothing else.
	inherited := false
	for i := len(codes) - 1; i >= 0; i-- {
		layer := &w.full.layers[i]
		nulls := inherited || used[layer.null]
		inherited = nulls && !layer.isList
		switch empties := layer.isList && used[layer.empty]; {
		case !layer.isList && nulls:
			codes[i] = nullableItem
		case !layer.isList:
			codes[i] = validItem
		case nulls && empties:
			codes[i] = nullableEmptiableList
		case nulls:
			codes[i] = nullableList
		case empties:
			codes[i] = emptiableList
		default:
			codes[i] = validList
		}
	}
	return codes
}

// pageWriter encodes one page.
type pageWriter struct {
	// narrow is set for format 2.1, whose chunks have sizes of 16 bits, and which has fewer codecs.
	narrow bool
	// rows counts each of the table's rows copies times, if there are fixed-size lists of structs.
	rows, copies int
	codes        []layerCode
	scheme       levelScheme
	entries      levels
	values       *values
	// out is where the page's main buffer is built.
	out     []byte
	buffers [][]byte
}

// renumber converts the definition levels from the full scheme to the page's.
func (p *pageWriter) renumber(full *levelScheme) {
	numbers := make([]uint16, full.maxDef+1)
	for i, layer := range full.layers {
		numbers[layer.null], numbers[layer.empty] = p.scheme.layers[i].null, p.scheme.layers[i].empty
	}
	for i, def := range p.entries.def {
		p.entries.def[i] = numbers[def]
	}
}

// allNull makes a constant page with no value.
func (p *pageWriter) allNull() []byte {
	return pb.AppendMessage(nil, constantLayout, func(b []byte) []byte {
		b = pb.AppendPacked(b, 5, p.codes)
		if len(p.codes) == 1 {
			return b
		}
		p.buffers = make([][]byte, 2)
		for i, levels := range [][]uint16{p.entries.rep, p.entries.def} {
			if p.narrow {
				p.buffers[i] = bytesOf(levels)
			} else if c := p.levelCodec(levels); c != nil {
				p.buffers[i] = c.appendLevels(nil, levels)
				b = pb.AppendInt(c.append(b, pb.Number(7+i)), pb.Number(9+i), uint64(len(levels)))
			}
		}
		return b
	})
}

// write picks a layout and stores the page, or several if it must.
func (p *pageWriter) write(store func(EncodedPage)) error {
	var layout []byte
	p.out = p.out[:0]
	if p.values.kind == noValues || p.entries.def != nil && !slices.Contains(p.entries.def, 0) {
		layout = p.allNull()
	} else if plan := p.planChunks(); plan != nil {
		layout = p.miniBlock(plan)
	}
	switch {
	case layout == nil && (p.values.kind == dictionaryValues || p.values.isInterleaved()):
		return p.writeHalves(store) // Lance reads these from chunks only.
	case layout == nil:
		layout = p.fullZip()
	}
	store(EncodedPage{uint64(p.rows), p.buffers, wrap(layoutType, layout)})
	return nil
}

// writeHalves stores values of one width as two pages.
func (p *pageWriter) writeHalves(store func(EncodedPage)) error {
	head, tail := *p, *p
	head.rows = p.rows / p.copies / 2 * p.copies
	if head.rows == 0 {
		return wire.Errorf(wire.Unsupported, "Lance cannot store a value so wide, or in a row with so many empty lists")
	}
	cursor := rowCursor{entries: p.entries, maxRep: p.scheme.maxRep}
	middle := cursor.seek(head.rows)
	tail.rows, head.entries, tail.entries = p.rows-head.rows, p.entries.slice(0, middle), p.entries.slice(middle, p.entries.count)
	rest, width := p.values.data.bytes, len(p.values.data.bytes)/p.values.count
	for _, half := range []*pageWriter{&head, &tail} {
		half.values = new(*p.values)
		half.values.count = p.scheme.visible(half.entries)
		half.values.data.bytes = rest[:half.values.count*width]
		if err := half.write(store); err != nil {
			return err
		}
		rest = rest[half.values.count*width:]
	}
	return nil
}
