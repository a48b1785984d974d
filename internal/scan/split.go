package scan

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// Up to weighedRows every selected row is weighed; beyond that, sampleRows from each of sampleCount stretches.
	weighedRows = 1 << 16
	sampleCount = 512
	sampleRows  = 16
	// A filter over more rows than this is left to the endpoints, unless rows must be numbered or counted off.
	filteredRows = 1 << 20
	// assumedObjectBytes stands for a whole external object, whose length would cost a request to learn.
	assumedObjectBytes = 256 << 10
)

// Split is a read divided into tickets that, read in order, give what the one ticket would.
type Split struct {
	Schema  *arrow.Schema
	Tickets [][]byte
	// Rows is the result's total, or -1 if it is not known.
	Rows int64
}

// Split divides a read by bytes, into tickets pinned to this version.
func (t *Table) Split(ctx context.Context, read *ticket.Ticket) (*Split, error) {
	schema, err := t.Schema(read)
	if err != nil {
		return nil, err
	}
	request := read.ReadRequest
	unfiltered := read.Filter != nil && read.Op == wire.OpScan && read.Limit == nil && read.Offset == nil && t.Rows() > filteredRows
	if unfiltered {
		request.Filter = nil
	}
	spans, err := t.selectRows(ctx, &request)
	if err != nil {
		return nil, err
	}
	split := &Split{Schema: schema, Rows: countRows(spans)}
	weights := []ticket.Weight{{Rows: max(split.Rows, 1)}}
	if read.MaxEndpoints == nil || *read.MaxEndpoints > 1 || split.Rows == 0 {
		if weights, err = t.weigh(ctx, read, spans); err != nil {
			return nil, err
		}
	}
	cuts := read.Cuts(weights, len(slices.CompactFunc(slices.Clone(spans), func(a, b Span) bool { return a.Fragment == b.Fragment })))
	queue := spanQueue(spans)
	for i := range len(cuts) - 1 {
		var first, last lance.RowAddr
		if part := queue.take(cuts[i+1] - cuts[i]); len(part) > 0 {
			final := part[len(part)-1]
			first, last = t.Address(part[0]), t.Address(final)+lance.RowAddr(final.Rows()-1)
		}
		encoded, err := json.Marshal(read.Endpoint(t.At(), cuts[i], cuts[i+1], uint64(first), uint64(last)))
		if err != nil {
			return nil, err
		}
		split.Tickets = append(split.Tickets, encoded)
	}
	if unfiltered || read.ChunkBytes != nil {
		split.Rows = -1
	}
	return split, nil
}

// weigh estimates the bytes that the result has for each stretch of the selection.
func (t *Table) weigh(ctx context.Context, read *ticket.Ticket, spans []Span) ([]ticket.Weight, error) {
	rows := countRows(spans)
	if read.Ranges != nil {
		weights := make([]ticket.Weight, rows)
		for i := range weights {
			weights[i] = ticket.Weight{Rows: 1, Bytes: int64(min(read.Ranges[i][1], 1<<40)) + 1}
		}
		return weights, nil
	}
	projection, err := t.project(read)
	if err != nil {
		return nil, err
	}
	stretch, sampled := int64(1), int64(1)
	if rows > weighedRows {
		stretch, sampled = (rows+sampleCount-1)/sampleCount, sampleRows
	}
	var sample []Span
	for queue := spanQueue(slices.Clone(spans)); !queue.exhausted(); queue.take(stretch - sampled) {
		for _, span := range queue.take(sampled) {
			sample = appendSpan(sample, span)
		}
	}
	sizes, err := t.rowSizes(ctx, projection.columns, sample)
	if err != nil {
		return nil, err
	}
	var weights []ticket.Weight
	for group := range slices.Chunk(sizes, int(sampled)) {
		var total int64
		for _, size := range group {
			total += size
		}
		covered := min(stretch, rows)
		weights, rows = append(weights, ticket.Weight{Rows: covered, Bytes: total / int64(len(group)) * covered}), rows-covered
	}
	return weights, nil
}

// rowSizes reads descriptors for the payloads' share of each row, and only page tables for the rest.
func (t *Table) rowSizes(ctx context.Context, columns []*column, spans []Span) ([]int64, error) {
	account := t.engine.Budget.NewAccount()
	defer account.Close()
	hasPayloads := func(c *column) bool { return c.blobs != nil && c.form != wire.BlobURLs }
	plain := t.newSlabReader(account, slices.DeleteFunc(slices.Clone(columns), hasPayloads), nil, 0)
	plain.pending = spans
	parts, err := plain.openPending(ctx)
	if err != nil {
		return nil, err
	}
	var sizes []int64
	for _, span := range spans {
		sizes = append(sizes, slices.Repeat([]int64{plain.bytesPerRow(parts, span)}, int(span.Rows()))...)
	}
	withPayloads := slices.DeleteFunc(slices.Clone(columns), func(c *column) bool { return !hasPayloads(c) })
	slabs := t.newSlabReader(account, withPayloads, new(spanQueue(spans)), remoteSlabBytes)
	slabs.guessSizes = true
	for len(withPayloads) > 0 && !slabs.exhausted() {
		slab, err := slabs.next(ctx)
		if err != nil {
			return nil, err
		}
		for _, run := range slab.runs {
			for i := range run.rows() {
				sizes[run.place+int64(i)] += run.piece.payloadBytes(run.start + i)
			}
		}
		slab.release()
	}
	return sizes, nil
}

func (p *piece) payloadBytes(row int) (total int64) {
	for _, located := range p.blobs {
		for _, blob := range located.values[located.startOf(row):located.startOf(row+1)] {
			if total += min(blob.Length, 1<<40); blob.unsized {
				total += assumedObjectBytes
			}
		}
	}
	return total
}
