package scan

import (
	"cmp"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	defaultBatchBytes = 1 << 20
	// maxBatchBytes leaves room in a message for its header and for errors in the estimate of a batch's size.
	maxBatchBytes = wire.MaxMessageBytes - 8<<20
	// maxBlobRows bounds the plans of a batch and of a wave, since tiny chunks can make a slab into any number of rows.
	maxBlobRows = 1 << 16
	// textBytes is what a URL or a digest counts for.
	textBytes = 512
)

// batch is the plan of one record.
type batch struct {
	runs []run
	rows int
	// blobs holds, for each blob field, its values in these rows, narrowed to what is sent.
	blobs [][]Blob
	// chunks has an entry per row, and so has runs, when payloads are cut.
	chunks []chunk
	// keyLoad is the sum of that of the pieces.
	keyLoad float64
}

type chunk struct{ offset, size int64 }

// extents lists what the batch's buffer holds: the payloads of each blob field in turn.
func (b *batch) extents() []blobstore.Extent {
	extents := make([]blobstore.Extent, 0, b.rows)
	for _, blobs := range b.blobs {
		for i := range blobs {
			if blobs[i].isRead() {
				extents = append(extents, blobs[i].Extent)
			}
		}
	}
	return extents
}

func (b *Blob) isRead() bool { return b.Length > 0 && b.Err == nil && !b.asText }

// cutter divides a slab into batches by bytes.
type cutter struct {
	*projection
	table *Table
	plan  *ticket.Plan

	runs []run
	// sent is how much of the first row's payload earlier chunks hold.
	sent int64
}

func (c *cutter) exhausted() bool { return len(c.runs) == 0 }

func (c *cutter) limit() int64 {
	return min(cmp.Or(c.plan.BatchBytes, defaultBatchBytes), maxBatchBytes)
}

// decodedBytes returns the size of some of a run's rows, without payloads.
func (c *cutter) decodedBytes(r run, first, rows int) int64 {
	size := c.madeBytes * int64(rows)
	for _, values := range r.piece.arrays {
		if values != nil {
			size += byteSize(values.Data(), r.start+first, r.start+first+rows, c.plan.Portable)
		}
	}
	return size
}

// advance moves rows from the front of the slab into the batch.
func (c *cutter) advance(b *batch, rows int, keep bool) {
	head, tail := c.runs[0].cut(rows)
	if b.chunks == nil {
		b.runs = appendRun(b.runs, head)
	} else {
		b.runs = append(b.runs, head)
	}
	b.rows += rows
	if keep {
		return
	}
	c.runs[0] = tail
	if tail.rows() == 0 {
		c.runs = c.runs[1:]
	}
}

// next returns the next batch, of at least one row.
func (c *cutter) next() (*batch, error) {
	if c.blobColumns != nil {
		return c.nextWithBlobs()
	}
	b := &batch{}
	for room := c.limit(); !c.exhausted() && b.admits(c.runs[0].piece); {
		first := c.runs[0]
		rows, size := c.fit(first, room)
		if b.rows+rows == 0 {
			rows, size = 1, c.decodedBytes(first, 0, 1)
			if size > maxBatchBytes {
				return nil, c.rowTooLarge(first)
			}
		}
		room -= size
		if rows > 0 {
			c.advance(b, rows, false)
		}
		if rows < first.rows() || room < 0 || c.goesUncopied(b, size) {
			break
		}
	}
	return b, nil
}

// goesUncopied reports whether a batch is one long run, which is sent as it was decoded unless another joins it.
func (c *cutter) goesUncopied(b *batch, size int64) bool {
	const longRun = 1024
	return c.plan.BatchBytes == 0 && len(b.runs) == 1 && b.rows >= longRun && size >= defaultBatchBytes/16
}

// fit returns how many of a run's first rows there is room for, and their size. It measures in strides, because decoded
// dictionaries are measured row by row, and a run may hold many batches.
func (c *cutter) fit(r run, room int64) (rows int, size int64) {
	for stride := min(r.rows(), 4096); stride > 0; stride = min(stride, r.rows()-rows) {
		if more := c.decodedBytes(r, rows, stride); size+more <= room {
			rows, size = rows+stride, size+more
		} else {
			stride /= 2
		}
	}
	return rows, size
}

func (c *cutter) rowTooLarge(r run) error {
	return wire.Errorf(wire.TooLarge,
		"the row at address %d of %s is past the message limit of %d bytes; ask for fewer columns",
		r.address(), c.table, wire.MaxMessageBytes)
}

func (c *cutter) nextWithBlobs() (*batch, error) {
	b := &batch{blobs: make([][]Blob, len(c.blobColumns))}
	counts := make([]int, len(b.blobs))
	for room := c.limit(); room > 0 && b.rows < maxBlobRows && !c.exhausted() && b.admits(c.runs[0].piece); {
		row := c.runs[0]
		size := c.decodedBytes(row, 0, 1)
		if size > maxBatchBytes {
			return nil, c.rowTooLarge(row)
		}
		var cut chunk
		for field, located := range row.piece.blobs {
			counts[field] = len(b.blobs[field])
			b.blobs[field] = append(b.blobs[field], located.of(row.start)...)
			for i := counts[field]; i < len(b.blobs[field]); i++ {
				blob := &b.blobs[field][i]
				blob.row = int32(b.rows)
				cut = c.narrow(blob, row.place)
				size += c.sizeWithin(blob, field, maxBatchBytes-size)
				if blob.Err != nil && !c.plan.FailuresAsNull {
					return nil, c.table.Blame(c.blobColumns[field].name, blob)
				}
			}
		}
		// Payloads that fill the batch exactly are not sent one short for the sake of their row numbers.
		if b.rows > 0 && size-c.madeBytes > room {
			for field, count := range counts {
				b.blobs[field] = b.blobs[field][:count]
			}
			break
		}
		room -= max(size-c.madeBytes, c.madeBytes)
		if c.plan.Payloads.ChunkBytes == 0 {
			c.advance(b, 1, false)
			continue
		}
		blob := &b.blobs[0][b.rows]
		c.sent += blob.Length
		if c.sent == cut.size || blob.Err != nil {
			c.sent = 0
		}
		b.chunks = append(b.chunks, cut)
		c.advance(b, 1, c.sent > 0)
	}
	return b, nil
}

// narrow cuts a blob down to the row's range and to the next chunk of that.
func (c *cutter) narrow(blob *Blob, place int64) chunk {
	if blob.Null || blob.Err != nil {
		return chunk{}
	}
	offset, length, err := c.plan.Payloads.Range(place, blob.Length)
	if err != nil {
		blob.Err = err
		return chunk{}
	}
	blob.Offset += offset + c.sent
	blob.Length = length
	if limit := c.plan.Payloads.ChunkBytes; limit > 0 {
		blob.Length = min(length-c.sent, limit, maxBatchBytes/2)
	}
	return chunk{offset: c.sent, size: length}
}

// sizeWithin returns what a blob adds to its row, and fails the blob if that is more than there is room for.
func (c *cutter) sizeWithin(blob *Blob, field int, room int64) int64 {
	switch {
	case blob.Null || blob.Err != nil:
		return 0
	case isText(c.blobColumns[field].form):
		blob.asText = true
		return textBytes
	case blob.Length > room:
		blob.Err = wire.Errorf(wire.TooLarge,
			`a blob of %d bytes does not fit a message of %d; use read_blobs with "chunk_bytes"`,
			blob.Length, wire.MaxMessageBytes)
		return 0
	}
	return blob.Length
}
