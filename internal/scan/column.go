package scan

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// origin is where a result column's values come from.
type origin int

const (
	fromField origin = iota
	fromRowID
	fromRowAddress
	fromRequestIndex
	fromChunkOffset
	fromWholeSize
	fromError
)

// column is one column of a result.
type column struct {
	out    arrow.Field
	origin origin

	// The rest is for fromField. read is the top-level field, pruned; the column is what lies depth structs inside it.
	name     string
	read     *lance.Field
	depth    int
	field    *lance.Field
	stored   arrow.Field
	form     wire.BlobForm
	reshaped bool
	// blobs are the fields inside whose payloads or URLs are wanted, in schema order.
	blobs []*lance.Field
}

// byDescriptorCache reports whether the column is a blob whose descriptors the result does not show.
func (c *column) byDescriptorCache() bool {
	return len(c.blobs) == 1 && c.blobs[0] == c.field && c.form != wire.BlobSource
}

func numberColumn(name string) *column {
	c := &column{out: arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Uint64}, origin: fromRowAddress}
	if name == lance.RowIDColumn {
		c.origin = fromRowID
	}
	return c
}

// storedColumn returns the column at the end of a path of fields, named by that path.
func storedColumn(path []*lance.Field, look presentation) (*column, error) {
	field := path[len(path)-1]
	if err := field.CheckType(); err != nil {
		return nil, err
	}
	c := &column{
		name: strings.Join(lance.Names(path), "."), read: path[0].Prune(func(f *lance.Field) bool { return f == field }),
		depth: len(path) - 1, field: field, stored: field.StoredField(), form: look.blobs,
	}
	if look.blobs != "" && look.blobs != wire.BlobDescriptors {
		for inner := range field.Walk() {
			if inner.IsBlob() {
				c.blobs = append(c.blobs, inner)
			}
		}
	}
	c.out = look.field(field)
	c.out.Name = c.name
	c.out.Nullable = c.out.Nullable || slices.ContainsFunc(path, func(f *lance.Field) bool { return f.Nullable })
	c.reshaped = c.blobs != nil || (look.portable && !arrow.TypeEqual(c.out.Type, c.stored.Type, arrow.CheckMetadata()))
	return c, nil
}

// BlobPath resolves the name of a blob column, which may be inside structs.
func (t *Table) BlobPath(name string) ([]*lance.Field, error) {
	schema := t.Manifest.Schema
	path, err := schema.Resolve(name)
	switch {
	case err == nil && path[len(path)-1].IsBlob():
		return path, nil
	case err == nil && path[len(path)-1].HoldsBlob() && path[len(path)-1].Shape() != lance.Struct:
		return nil, wire.Errorf(wire.BadRequest, `column %q of %s holds several blobs a row; scan it with "blobs": "bytes" or "urls"`, name, t)
	case err == nil:
		return nil, wire.Errorf(wire.BadRequest, "column %q of %s is not a blob column%s", name, t, wire.Hint(name, schema.Paths((*lance.Field).IsBlob)))
	}
	return nil, wire.Errorf(wire.BadRequest, "%s: %w", t, err)
}

// projection is the columns of a result.
type projection struct {
	columns []*column
	schema  *arrow.Schema
}

// commonProjection identifies the projections that are kept with a snapshot: those that name no extra columns, whose
// number a client cannot inflate.
type commonProjection struct {
	blob                 string
	look                 presentation
	ids, addresses, cuts bool
}

func (t *Table) project(read *ticket.Ticket) (*projection, error) {
	look := presentation{blobs: read.Blobs, portable: read.Portable, failuresAsNull: read.OnError == wire.OnErrorNull}
	if read.Columns != nil {
		return t.buildProjection(read, look)
	}
	if read.Op == wire.OpReadBlobs {
		if _, err := t.BlobPath(read.Column); err != nil {
			return nil, err
		}
	}
	key := commonProjection{read.Column, look, read.WithRowID, read.WithRowAddress, read.ChunkBytes != nil}
	kept, err := t.Derived(key, func() (any, error) { return t.buildProjection(read, look) })
	if err != nil {
		return nil, err
	}
	return kept.(*projection), nil
}

func (t *Table) buildProjection(read *ticket.Ticket, look presentation) (*projection, error) {
	var columns []*column
	made := func(name string, dataType arrow.DataType, from origin) {
		columns = append(columns, &column{out: arrow.Field{Name: name, Type: dataType, Nullable: from == fromError}, origin: from})
	}
	metadata := map[string]string{}
	names := read.Columns
	if read.Op == wire.OpReadBlobs {
		data, err := t.payloadColumn(read.Column, look)
		if err != nil {
			return nil, err
		}
		made("request_index", arrow.PrimitiveTypes.Int64, fromRequestIndex)
		made("row_address", arrow.PrimitiveTypes.Uint64, fromRowAddress)
		if columns = append(columns, data); read.ChunkBytes != nil {
			made("offset", arrow.PrimitiveTypes.Uint64, fromChunkOffset)
			made("size", arrow.PrimitiveTypes.Uint64, fromWholeSize)
		}
	} else if maps.Copy(metadata, t.Manifest.Schema.Metadata); names == nil {
		names = lance.Names(t.Manifest.Schema.Fields)
	}
	for _, name := range names {
		named, err := t.namedColumn(name, look)
		if err != nil {
			return nil, err
		}
		columns = append(columns, named)
	}
	if read.WithRowID && !slices.Contains(names, lance.RowIDColumn) {
		columns = append(columns, numberColumn(lance.RowIDColumn))
	}
	if read.WithRowAddress && !slices.Contains(names, lance.RowAddrColumn) {
		columns = append(columns, numberColumn(lance.RowAddrColumn))
	}
	if look.failuresAsNull {
		made("error", arrow.BinaryTypes.String, fromError)
	}
	seen := make(map[string]bool, len(columns))
	for _, c := range columns {
		if seen[c.out.Name] {
			return nil, wire.Errorf(wire.BadRequest, "two columns of the result would be named %q", c.out.Name)
		}
		if seen[c.out.Name] = true; look.portable && c.origin != fromField {
			c.out = portableField(c.out)
		}
	}
	metadata[wire.VersionKey], metadata[wire.SnapshotKey] = strconv.FormatUint(t.Manifest.Version, 10), t.ID
	return &projection{columns, arrow.NewSchema(outputFields(columns), new(lance.ArrowMetadata(metadata)))}, nil
}

func (t *Table) payloadColumn(name string, look presentation) (*column, error) {
	path, err := t.BlobPath(name)
	if err != nil {
		return nil, err
	}
	look.blobs = wire.BlobBytes
	data, err := storedColumn(path, look)
	if err != nil {
		return nil, err
	}
	data.out.Name, data.out.Nullable = "data", true
	return data, nil
}

func (t *Table) namedColumn(name string, look presentation) (*column, error) {
	path, err := t.Manifest.Schema.Resolve(name)
	switch {
	case err == nil:
		return storedColumn(path, look)
	case name == lance.RowIDColumn || name == lance.RowAddrColumn:
		return numberColumn(name), nil
	}
	return nil, wire.Errorf(wire.BadRequest, "%s: %w", t, err)
}

func outputFields(columns []*column) []arrow.Field {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = c.out
	}
	return fields
}
