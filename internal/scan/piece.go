package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// piece is some of a slab's rows, all of one fragment.
type piece struct {
	fragment Fragment
	// spans are sorted and apart. The arrays hold their rows end to end, each span's up to its entry in ends.
	spans []Span
	ends  []int
	rows  int
	// arrays has an entry per column: nil for one that is made when its batch is.
	arrays []arrow.Array
	// blobs has an entry per blob field whose payloads or URLs are wanted.
	blobs []locatedBlobs
	// keyLoad says how full the arrays' dictionaries are, and countedIn is the last batch that took that into account.
	keyLoad   float64
	countedIn *batch
	// passed is the rows that a filter keeps.
	passed []Span
}

type locatedBlobs struct {
	rowStarts
	values []Blob
}

func (l *locatedBlobs) of(row int) []Blob { return l.values[l.startOf(row):l.startOf(row+1)] }

// takes reports whether a span, which starts at or after those of the piece, belongs in it.
func (p *piece) takes(next Span, fullRows int64) bool {
	last := p.spans[len(p.spans)-1]
	return next.Fragment == last.Fragment && (int64(p.rows) < fullRows || next.Start < last.End)
}

// add returns where the rows of a span will be in the arrays.
func (p *piece) add(next Span) run {
	last := len(p.spans) - 1
	if last < 0 || p.spans[last].End < next.Start {
		p.spans = append(p.spans, Span{next.Fragment, next.Start, next.Start})
		p.ends = append(p.ends, p.rows)
		last++
	}
	start := p.rows - int(p.spans[last].End-next.Start)
	added := run{piece: p, start: start, end: start + int(next.Rows())}
	p.rows = max(p.rows, added.end)
	p.spans[last].End = max(p.spans[last].End, next.End)
	p.ends[last] = p.rows
	return added
}

// addresses yields the place in the arrays and the address of each row.
func (p *piece) addresses(yield func(int, lance.RowAddr) bool) {
	run{piece: p, end: p.rows}.addresses(yield)
}

func (r *slabReader) loadPiece(ctx context.Context, p *piece, fetchBytes int64) (err error) {
	p.arrays = make([]arrow.Array, len(r.columns))
	if err := r.decode(ctx, p, fetchBytes); err != nil {
		return err
	}
	for i, c := range r.columns {
		switch {
		case c.origin == fromRowID || (c.origin == fromRowAddress && c.out.Name == lance.RowAddrColumn):
			p.arrays[i], err = p.rowNumbers(c)
		case c.form == ticket.BlobSizes:
			descriptors := p.arrays[i]
			p.arrays[i], err = r.table.blobSizes(ctx, p, c, lance.DescriptorsOf(descriptors))
			descriptors.Release()
		case c.byDescriptorCache():
			var values []Blob
			if values, err = r.table.locateByCache(ctx, p, c); wire.ReasonOf(err) == wire.Corrupt {
				values, err = p.failedBlobs(err), nil
			}
			p.blobs = append(p.blobs, locatedBlobs{values: values})
		case c.blobs != nil:
			err = r.locateInside(ctx, p, c, p.arrays[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// failedBlobs makes damaged descriptors a fault of each row, so that a read may carry on with other fragments.
func (p *piece) failedBlobs(cause error) []Blob {
	blobs := make([]Blob, 0, p.rows)
	for _, address := range p.addresses {
		blobs = append(blobs, Blob{Err: cause, Address: address})
	}
	return blobs
}

// locateInside locates the blobs of a decoded column. References stay references in the source form, so it neither
// opens them nor asks whether it may.
func (r *slabReader) locateInside(ctx context.Context, p *piece, c *column, values arrow.Array) error {
	for _, leaf := range blobLeaves(c.field, values, nil, nil) {
		locator, err := p.fragment.Locator(ctx, leaf.field)
		if err != nil {
			return err
		}
		blobs := make([]Blob, leaf.descriptors.Len())
		for row, address := range p.addresses {
			for i := leaf.startOf(row); i < leaf.startOf(row+1); i++ {
				switch d := leaf.descriptors.At(i); {
				case leaf.descriptors.IsNull(i):
					blobs[i].Null = true
				case d.Kind == lance.External && c.form == wire.BlobSource:
					blobs[i].Kind = lance.External
				default:
					blobs[i] = locator.Locate(ctx, d)
				}
				blobs[i].Address = address
			}
		}
		p.blobs = append(p.blobs, locatedBlobs{leaf.rowStarts, blobs})
	}
	return nil
}

// blobSizes takes sizes from descriptors, and asks the store only about references to whole objects, which have none.
func (t *Table) blobSizes(ctx context.Context, p *piece, c *column, stored lance.Descriptors) (arrow.Array, error) {
	locator, err := p.fragment.Locator(ctx, c.field)
	if err != nil {
		return nil, err
	}
	sizes, valid := make([]int64, p.rows), make([]bool, p.rows)
	var unsized []Blob
	for row, address := range p.addresses {
		if stored.IsNull(row) {
			continue
		}
		d := stored.At(row)
		sizes[row], valid[row] = int64(d.Size), true
		if d.Kind == lance.External && d.Size == 0 {
			blob := locator.Locate(ctx, d)
			blob.Address = address
			blob.row = int32(row)
			unsized = append(unsized, blob)
		}
	}
	if err := t.Measure(ctx, unsized); err != nil {
		return nil, err
	}
	for _, blob := range unsized {
		if blob.Err != nil {
			return nil, t.Blame(c.name, &blob)
		}
		sizes[blob.row] = blob.Length
	}
	builder := array.NewInt64Builder(memory.DefaultAllocator)
	defer builder.Release()
	builder.AppendValues(sizes, valid)
	return builder.NewArray(), nil
}

// rowNumbers returns a piece's _rowid or _rowaddr.
func (p *piece) rowNumbers(c *column) (_ arrow.Array, err error) {
	ids := p.fragment.addresses()
	if c.origin == fromRowID {
		if ids, err = p.fragment.RowIDs(); err != nil {
			return nil, err
		}
	}
	numbers := make([]uint64, 0, p.rows)
	for _, span := range p.spans {
		eachIDRun(ids, span, func(run lance.IDRun) {
			for i := range uint64(run.Count) {
				numbers = append(numbers, run.First+i)
			}
		})
	}
	return arrayOf(numberData(c.out.Type, numbers)), nil
}
