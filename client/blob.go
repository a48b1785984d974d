package client

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Blob is a value for a blob column: the bytes themselves, or the URI of an object that holds them. The zero value is an
// empty blob.
type Blob struct {
	Data []byte
	URI  string
	// Position and Size choose a range of the object at URI. Both zero means all of it.
	Position, Size uint64
	// SourceID declares that blobs with the same id hold the same bytes, which are then stored once.
	SourceID string
}

const (
	extensionKey     = "ARROW:extension:name"
	blobExtension    = "lance.blob.v2"
	legacyBlobMarker = "lance-encoding:blob"
)

// The children of blobType.
const (
	dataChild = iota
	uriChild
	positionChild
	_
	sourceIDChild
)

var blobType = arrow.StructOf(
	arrow.Field{Name: "data", Type: arrow.BinaryTypes.LargeBinary, Nullable: true},
	arrow.Field{Name: "uri", Type: arrow.BinaryTypes.String, Nullable: true},
	arrow.Field{Name: "position", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
	arrow.Field{Name: "size", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
	arrow.Field{Name: "source_id", Type: arrow.BinaryTypes.String, Nullable: true},
)

// BlobField returns the field of a nullable blob column. It may also be the child of a struct or a list.
func BlobField(name string) arrow.Field {
	return arrow.Field{
		Name: name, Type: blobType, Nullable: true,
		Metadata: arrow.NewMetadata([]string{extensionKey}, []string{blobExtension}),
	}
}

// BlobBuilder builds the values of a BlobField.
type BlobBuilder struct{ rows *array.StructBuilder }

// NewBlobBuilder returns an empty builder.
func NewBlobBuilder(mem memory.Allocator) BlobBuilder {
	return BlobBuilder{array.NewStructBuilder(mem, blobType)}
}

// BlobBuilderOf wraps the builder that Arrow made for a BlobField, such as a field of an [array.RecordBuilder]. It
// panics if the builder is of another type.
func BlobBuilderOf(builder array.Builder) BlobBuilder {
	if !arrow.TypeEqual(builder.Type(), blobType) {
		panic("client: BlobBuilderOf needs the builder of a BlobField, not one of " + builder.Type().String())
	}
	return BlobBuilder{builder.(*array.StructBuilder)}
}

// Append adds a blob. One that makes no sense, such as data with a range, is refused by the put with BAD_BLOB.
func (b BlobBuilder) Append(blob Blob) { appendBlob(b.rows, blob) }

// appendBlob also suits a scan's source form, which has no source id, and signed numbers if it is portable.
func appendBlob(rows *array.StructBuilder, blob Blob) {
	rows.Append(true)
	appendIf(rows.FieldBuilder(dataChild).(*array.BinaryBuilder), blob.Data, blob.URI == "" || len(blob.Data) > 0)
	appendIf(rows.FieldBuilder(uriChild).(*array.StringBuilder), blob.URI, blob.URI != "")
	ranged := blob.Position != 0 || blob.Size != 0
	for i, number := range [...]uint64{blob.Position, blob.Size} {
		switch child := rows.FieldBuilder(positionChild + i).(type) {
		case *array.Uint64Builder:
			appendIf(child, number, ranged)
		case *array.Int64Builder:
			appendIf(child, int64(number), ranged)
		}
	}
	if rows.NumField() > sourceIDChild {
		appendIf(rows.FieldBuilder(sourceIDChild).(*array.StringBuilder), blob.SourceID, blob.SourceID != "")
	}
}

// AppendNull adds a row that has no blob.
func (b BlobBuilder) AppendNull() { b.rows.AppendNull() }

// NewArray returns what was appended, and empties the builder.
func (b BlobBuilder) NewArray() arrow.Array { return b.rows.NewArray() }

// Release frees a builder that NewBlobBuilder made.
func (b BlobBuilder) Release() { b.rows.Release() }

type appender[T any] interface {
	Append(T)
	AppendNull()
}

func appendIf[T any](builder appender[T], value T, present bool) {
	if present {
		builder.Append(value)
	} else {
		builder.AppendNull()
	}
}
