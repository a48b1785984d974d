package lance

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// BlobKind says where a blob's bytes are.
type BlobKind uint8

// The kinds of blob.
const (
	// Inline bytes are in the data file, at Position.
	Inline BlobKind = iota
	// Packed bytes are in the data file's sidecar ID, at Position.
	Packed
	// Dedicated bytes are all of the data file's sidecar ID.
	Dedicated
	// External bytes are at URI: absolute if ID is 0, else under base ID. Size 0 means the whole object.
	External
	// Managed bytes are at the path URI under the dataset, at Position.
	Managed
	// ManagedInBase bytes are at the path URI under base ID, at Position.
	ManagedInBase
)

// Field metadata that guides a writer's choice of kind, and Lance's defaults for it.
const (
	InlineThresholdKey    = "lance-encoding:blob-inline-size-threshold"
	DedicatedThresholdKey = "lance-encoding:blob-dedicated-size-threshold"
	PackSizeKey           = "lance-encoding:blob-pack-file-size-threshold"

	DefaultInlineThreshold    = 64 << 10
	DefaultDedicatedThreshold = 4 << 20
	DefaultPackSize           = 1 << 30
)

// Descriptor is what a blob column stores for a row. The zero value is an empty blob.
type Descriptor struct {
	Kind           BlobKind
	Position, Size uint64
	// ID is a BlobID or a BaseID, by Kind.
	ID  uint32
	URI string
}

// DescriptorType is the Arrow type of a column of descriptors.
var DescriptorType = arrow.StructOf(
	arrow.Field{Name: "kind", Type: arrow.PrimitiveTypes.Uint8},
	arrow.Field{Name: "position", Type: arrow.PrimitiveTypes.Uint64},
	arrow.Field{Name: "size", Type: arrow.PrimitiveTypes.Uint64},
	arrow.Field{Name: "blob_id", Type: arrow.PrimitiveTypes.Uint32},
	arrow.Field{Name: "blob_uri", Type: arrow.BinaryTypes.String},
)

// Descriptors reads an array of DescriptorType, for as long as that array lives.
type Descriptors struct {
	*array.Struct
	kinds            []uint8
	positions, sizes []uint64
	ids              []uint32
	uris             *array.String
}

// DescriptorsOf wraps an array of DescriptorType.
func DescriptorsOf(column arrow.Array) Descriptors {
	s := column.(*array.Struct)
	return Descriptors{
		Struct: s, kinds: s.Field(0).(*array.Uint8).Values(), positions: s.Field(1).(*array.Uint64).Values(),
		sizes: s.Field(2).(*array.Uint64).Values(), ids: s.Field(3).(*array.Uint32).Values(), uris: s.Field(4).(*array.String),
	}
}

// At returns the descriptor of a row that is not null. Its URI shares the array's memory.
func (d *Descriptors) At(i int) Descriptor {
	return Descriptor{Kind: BlobKind(d.kinds[i]), Position: d.positions[i], Size: d.sizes[i], ID: d.ids[i], URI: d.uris.Value(i)}
}

// DescriptorBuilder builds an array of DescriptorType.
type DescriptorBuilder struct{ rows *array.StructBuilder }

// NewDescriptorBuilder returns an empty builder, which must be released.
func NewDescriptorBuilder(mem memory.Allocator) DescriptorBuilder {
	return DescriptorBuilder{array.NewStructBuilder(mem, DescriptorType)}
}

// Append adds a blob.
func (b DescriptorBuilder) Append(d Descriptor) { b.add(d, true) }

// AppendNull adds a null, whose children are zero because they may not be null.
func (b DescriptorBuilder) AppendNull() { b.add(Descriptor{}, false) }

func (b DescriptorBuilder) add(d Descriptor, valid bool) {
	b.rows.AppendValues([]bool{valid})
	b.rows.FieldBuilder(0).(*array.Uint8Builder).Append(uint8(d.Kind))
	b.rows.FieldBuilder(1).(*array.Uint64Builder).Append(d.Position)
	b.rows.FieldBuilder(2).(*array.Uint64Builder).Append(d.Size)
	b.rows.FieldBuilder(3).(*array.Uint32Builder).Append(d.ID)
	b.rows.FieldBuilder(4).(*array.StringBuilder).Append(d.URI)
}

// NewArray returns what was appended, and empties the builder.
func (b DescriptorBuilder) NewArray() arrow.Array { return b.rows.NewArray() }

// Release frees the builder.
func (b DescriptorBuilder) Release() { b.rows.Release() }
