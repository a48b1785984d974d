package scan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
)

// decode fills a piece's stored columns, as many at a time as take about fetchBytes in their files. For scattered rows
// that is far more than they take decoded.
func (r *slabReader) decode(ctx context.Context, p *piece, fetchBytes int64) error {
	if r.fields == nil {
		return nil
	}
	parts, err := r.parts(ctx, p.spans[0].Fragment)
	if err != nil {
		return err
	}
	rows := make([]datafile.Rows, len(p.spans))
	for i, span := range p.spans {
		rows[i] = span.FileRows()
	}
	hull := datafile.Rows{Start: rows[0].Start, End: rows[len(rows)-1].End}
	perRow := datafile.BytesPerRow(parts, r.fields, hull)
	wanted, spanned := float64(p.rows)*float64(perRow), float64(hull.End-hull.Start)*float64(perRow)
	stored := min(wanted+float64(len(rows))*float64(r.leaves*chunkBytes), spanned+float64(r.leaves*chunkBytes))
	if wanted > spanned/2 && p.rows > 1 {
		parts = inSequence(parts)
	}
	decoded := make([]arrow.Array, 0, len(r.fields))
	atOnce := max(float64(len(r.fields))*min(float64(fetchBytes)/stored, 1), 1)
	for fields := range slices.Chunk(r.fieldsToDecode(parts, hull, p.rows), int(atOnce)) {
		arrays, err := datafile.Read(ctx, r.allocator, parts, fields, rows)
		if err != nil {
			release(decoded)
			return err
		}
		decoded = append(decoded, arrays...)
	}
	for i, c := range r.columns {
		if c.origin == fromField && !c.byDescriptorCache() {
			p.arrays[i], decoded = descend(decoded[0], c.depth), decoded[1:]
			p.keyLoad = max(p.keyLoad, keyLoad(p.arrays[i].Data()))
		}
	}
	return nil
}

// fieldsToDecode leaves as dictionaries the columns that may be, where they have far fewer entries than rows.
func (r *slabReader) fieldsToDecode(parts []datafile.Part, hull datafile.Rows, rows int) []*lance.Field {
	if r.byEntry == nil {
		return r.fields
	}
	fields := slices.Clone(r.fields)
	for i, field := range fields {
		if slices.Contains(r.byEntry, field.Name) {
			fields[i] = datafile.AsDictionary(parts, field, hull, rows/4)
		}
	}
	return fields
}
