package convert

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// BlobType is the shape that every blob column sent is converted to.
var BlobType = arrow.StructOf(
	arrow.Field{Name: "data", Type: arrow.BinaryTypes.LargeBinary, Nullable: true},
	arrow.Field{Name: "uri", Type: arrow.BinaryTypes.String, Nullable: true},
	arrow.Field{Name: "position", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
	arrow.Field{Name: "size", Type: arrow.PrimitiveTypes.Uint64, Nullable: true},
	arrow.Field{Name: "source_id", Type: arrow.BinaryTypes.String, Nullable: true},
)

// The children of BlobType.
const (
	blobData = iota
	blobURI
	blobPosition
	blobSize
	blobSourceID
)

// Blob is a value of a blob column: Data, or else a URI with perhaps a range.
type Blob struct {
	Data, URI []byte
	// Size is 0 for the whole object.
	Position, Size uint64
	// SourceID is empty if there is none.
	SourceID []byte
}

// BlobAt returns value i of a blob column that was sent. It must not be null.
func (c *Column) BlobAt(i int) Blob {
	return Blob{
		Data:     c.Children[blobData].items[i],
		URI:      c.Children[blobURI].items[i],
		Position: binary.LittleEndian.Uint64(c.Children[blobPosition].Bytes(i)),
		Size:     binary.LittleEndian.Uint64(c.Children[blobSize].Bytes(i)),
		SourceID: c.Children[blobSourceID].items[i],
	}
}

// DescriptorAt returns value i of a stored blob column. It must not be null.
func (c *Column) DescriptorAt(i int) lance.Descriptor {
	return lance.Descriptor{
		Kind:     lance.BlobKind(c.Children[0].Bytes(i)[0]),
		Position: binary.LittleEndian.Uint64(c.Children[1].Bytes(i)),
		Size:     binary.LittleEndian.Uint64(c.Children[2].Bytes(i)),
		ID:       binary.LittleEndian.Uint32(c.Children[3].Bytes(i)),
		URI:      string(c.Children[4].Bytes(i)),
	}
}

// isBlobShaped reports whether a type can be converted to a blob, going by its names.
func isBlobShaped(kind arrow.DataType) bool {
	switch kind := plainOf(kind).(type) {
	case arrow.BinaryDataType, *arrow.NullType:
		return true
	case *arrow.StructType:
		return kind.NumFields() > 0 && !slices.ContainsFunc(kind.Fields(), func(child arrow.Field) bool {
			_, known := BlobType.FieldIdx(child.Name)
			return !known
		})
	}
	return false
}

func (p planner) blobs(c *Column, sent arrow.DataType) (filler, error) {
	if !isBlobShaped(sent) {
		return nil, wire.Errorf(wire.BadBlob, "blob column %q was sent as %s; a blob is binary, a URI string, or %s", c.Path, sent, BlobType)
	}
	var fill filler
	var err error
	if shape, ok := sent.(*arrow.StructType); ok {
		fill, err = p.structs(c, shape)
	} else {
		fill, err = p.bareBlobs(c, sent.(arrow.BinaryDataType))
	}
	if err != nil {
		return nil, asBadBlob(err)
	}
	return func(source arrow.ArrayData, start, end int) error {
		first := c.length
		if err := fill(source, start, end); err != nil {
			return asBadBlob(err)
		}
		for i := first; i < c.length; i++ {
			if fault := c.blobFault(i); fault != "" {
				return wire.Errorf(wire.BadBlob, "column %q: %s", c.Path, fault)
			}
		}
		return nil
	}, nil
}

func asBadBlob(err error) error {
	if errors.Is(err, errTooWide) {
		return err
	}
	return wire.Errorf(wire.BadBlob, "%w", err)
}

// bareBlobs takes a binary column as the data, and a string column as the URIs.
func (p planner) bareBlobs(c *Column, sent arrow.BinaryDataType) (filler, error) {
	given := c.Children[blobData]
	if sent.IsUtf8() {
		given = c.Children[blobURI]
	}
	fill, err := p.valid(given, sent)
	if err != nil {
		return nil, err
	}
	return func(source arrow.ArrayData, start, end int) error {
		for _, child := range c.Children {
			if child != given {
				if err := child.appendNulls(end - start); err != nil {
					return err
				}
			}
		}
		c.added(end-start, false)
		return fill(source, start, end)
	}, nil
}

// blobFault says what is wrong with value i, if anything is.
func (c *Column) blobFault(i int) string {
	has := func(child int) bool { return !c.Children[child].IsNull(i) }
	switch blob := c.BlobAt(i); {
	case has(blobData) && has(blobURI):
		return "a blob has both data and a uri"
	case !has(blobData) && !has(blobURI):
		return "a blob has neither data nor a uri; a missing blob is a null"
	case has(blobURI) && len(blob.URI) == 0:
		return "a blob's uri is empty"
	case !has(blobPosition) && !has(blobSize):
		return ""
	case !has(blobURI):
		return "position and size need a uri"
	case !has(blobPosition) || !has(blobSize):
		return "a range needs both position and size"
	case blob.Size == 0:
		return "a range's size must be above zero"
	case blob.Position > math.MaxUint64-blob.Size:
		return "a range's end does not fit 64 bits"
	}
	return ""
}
