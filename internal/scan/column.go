package scan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/sql"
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
	fromDistance
	fromQueryIndex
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
	// blobs are the fields inside whose payloads, URLs or digests are wanted, in schema order.
	blobs []*lance.Field
}

// byDescriptorCache reports whether the column is a blob whose descriptors the result does not show.
func (c *column) byDescriptorCache() bool {
	return len(c.blobs) == 1 && c.blobs[0] == c.field && c.form != wire.BlobSource
}

// isCast reports whether the column is sent in another type than it is stored in.
func (c *column) isCast() bool { return c.reshaped && c.blobs == nil }

func (c *column) hasPayloads() bool { return c.blobs != nil && !isText(c.form) }

// isText reports whether a form has a short string in place of each blob: its URL or its digest.
func isText(form wire.BlobForm) bool { return form == wire.BlobURLs || sql.Digests[form] != nil }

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
		name: strings.Join(lance.Names(path), "."), field: field, stored: field.StoredField(), form: look.blobs,
		read: path[0].Prune(func(f *lance.Field) bool { return f == field }), depth: len(path) - 1,
	}
	if look.blobs == wire.BlobBytes || look.blobs == wire.BlobSource || isText(look.blobs) {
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

// blobPath resolves the name of a blob column, which may be inside structs.
func (t *Table) blobPath(name string) ([]*lance.Field, error) {
	schema := t.Manifest.Schema
	path, err := schema.Resolve(name)
	switch {
	case err == nil && path[len(path)-1].IsBlob():
		return path, nil
	case err == nil && path[len(path)-1].HoldsBlob() && path[len(path)-1].Shape() != lance.Struct:
		return nil, wire.Errorf(wire.BadRequest,
			`column %q of %s holds several blobs a row; scan it with "blobs": "bytes" or "urls"`, name, t)
	case err == nil:
		hint := wire.Hint(name, schema.Paths((*lance.Field).IsBlob))
		return nil, wire.Errorf(wire.BadRequest, "column %q of %s is not a blob column%s", name, t, hint)
	}
	return nil, wire.Errorf(wire.BadRequest, "%s: %w", t, err)
}

func (t *Table) payloadColumn(name string, look presentation) (*column, error) {
	path, err := t.blobPath(name)
	if err != nil {
		return nil, err
	}
	look.blobs = wire.BlobBytes
	data, err := storedColumn(path, look)
	if err != nil {
		return nil, err
	}
	data.out.Name = "data"
	data.out.Nullable = true
	return data, nil
}

func (t *Table) namedColumns(wanted []ticket.Column, look presentation) ([]*column, error) {
	columns := make([]*column, len(wanted))
	for i, one := range wanted {
		path, err := t.Manifest.Schema.Resolve(one.Name)
		switch {
		case err == nil:
			if columns[i], err = storedColumn(path, look.withForm(one.Blobs)); err != nil {
				return nil, err
			}
		case one.Name == lance.RowIDColumn || one.Name == lance.RowAddrColumn:
			columns[i] = numberColumn(one.Name)
		default:
			return nil, wire.Errorf(wire.BadRequest, "%s: %w", t, err)
		}
		columns[i].out.Name = cmp.Or(one.As, columns[i].out.Name)
	}
	return columns, nil
}
