package scan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/ticket"
)

const (
	// Up to weighedRows every selected row is weighed; beyond that, sampleRows from each of sampleCount stretches.
	weighedRows = 1 << 16
	sampleCount = 512
	sampleRows  = 16
	// A filter over more rows than this is left to the endpoints, unless rows must be numbered or counted off.
	filteredRows = 1 << 20
	// The endpoints of a sample up to this size list its rows. Those of a larger one each draw it again.
	listedSampleRows = 1 << 16
	// assumedObjectBytes stands for a whole external object, whose length would cost a request to learn.
	assumedObjectBytes = 256 << 10
)

// Split is a plan divided into endpoints that, read in order, give what the one plan would.
type Split struct {
	Schema    *arrow.Schema
	Endpoints []*ticket.Plan
	// Rows is the result's total, or -1 if it is not known.
	Rows int64
}

// Split divides a plan by bytes, into endpoints pinned to this version.
func (t *Table) Split(ctx context.Context, plan *ticket.Plan) (*Split, error) {
	schema, err := t.Schema(plan)
	if err != nil {
		return nil, err
	}
	if plan.Rows.Nearest != nil {
		// A search has to see all the rows, so it is one endpoint, and is left to that.
		pinned := *plan
		pinned.At = t.At()
		return &Split{Schema: schema, Endpoints: []*ticket.Plan{&pinned}, Rows: -1}, nil
	}
	selection := *plan
	numbered := plan.Payloads.Column != "" || plan.Window != ticket.Window{} || plan.Rows.Sample != nil
	if !numbered && t.isCostly(ctx, plan.Rows.Filter) {
		selection.Rows.Filter = nil
	}
	var spans packedSpans
	if err := t.Select(ctx, &selection, spans.add); err != nil {
		return nil, err
	}
	split := &Split{Schema: schema, Rows: spans.rows}
	if plan.Rows.Sample != nil && split.Rows <= listedSampleRows {
		plan = t.listing(plan, spans)
		selection = *plan
	}
	if plan.Rows.Sample != nil && plan.Rows.Filter != nil { // Each endpoint would filter the whole table.
		plan = new(*plan)
		plan.MaxEndpoints = 1
	}
	weights := []ticket.Weight{{Rows: split.Rows}}
	if plan.MaxEndpoints != 1 || split.Rows == 0 {
		if weights, err = t.weigh(ctx, plan, spans); err != nil {
			return nil, err
		}
	}
	cuts := plan.Cuts(weights, spans.fragmentRuns())
	for i := range len(cuts) - 1 {
		var from, to uint64
		spans.each(cuts[i+1]-cuts[i], func(span Span) {
			if to == 0 {
				from = uint64(t.Address(span))
			}
			to = uint64(t.Address(span)) + uint64(span.Rows())
		})
		split.Endpoints = append(split.Endpoints, plan.Endpoint(t.At(), cuts[i], cuts[i+1], from, to))
	}
	if selection.Rows.Filter != plan.Rows.Filter || plan.Payloads.ChunkBytes > 0 {
		split.Rows = -1
	}
	return split, nil
}

// listing returns a plan that lists the rows which another selected.
func (t *Table) listing(plan *ticket.Plan, spans packedSpans) *ticket.Plan {
	listed := *plan
	listed.Window = ticket.Window{}
	listed.Rows = ticket.Rows{List: []uint64{}, By: ticket.ByAddress, Part: plan.Rows.Part}
	for _, span := range spans.take(spans.rows) {
		for row := range uint64(span.Rows()) {
			listed.Rows.List = append(listed.Rows.List, uint64(t.Address(span))+row)
		}
	}
	return &listed
}

// isCostly reports whether a filter costs too much to run both here and in the endpoints, which report its errors.
func (t *Table) isCostly(ctx context.Context, filter *ticket.Filter) bool {
	if filter == nil {
		return false
	}
	predicate, _, err := t.bindFilter(filter)
	if err != nil || predicate.HashesPayloads() {
		return true
	}
	only, _ := t.narrow(ctx, t.lookupOf(predicate), t.Rows()) // After an error it rules out nothing.
	var rows uint64
	for place := range t.Manifest.Fragments {
		rows += only.rowsIn(t, place)
	}
	return rows > filteredRows
}

// weigh estimates the bytes that the result has for each stretch of the selection.
func (t *Table) weigh(ctx context.Context, plan *ticket.Plan, spans packedSpans) ([]ticket.Weight, error) {
	rows := spans.rows
	if ranges := plan.Payloads.Ranges; ranges != nil {
		return weighRanges(ranges), nil
	}
	projection, err := t.project(plan)
	if err != nil {
		return nil, err
	}
	stretch, sampled := int64(1), int64(1)
	if rows > weighedRows {
		stretch, sampled = (rows+sampleCount-1)/sampleCount, sampleRows
	}
	var sample []Span
	for !spans.exhausted() {
		spans.each(sampled, func(span Span) { sample = appendSpan(sample, span) })
		spans.skip(stretch - sampled)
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
		weights = append(weights, ticket.Weight{Rows: covered, Bytes: total / int64(len(group)) * covered})
		rows -= covered
	}
	return weights, nil
}

func weighRanges(ranges [][2]uint64) (weights []ticket.Weight) {
	for stretch := range slices.Chunk(ranges, len(ranges)/weighedRows+1) {
		weight := ticket.Weight{Rows: int64(len(stretch))}
		for _, part := range stretch {
			weight.Bytes += int64(min(part[1], 1<<40)) + 1
		}
		weights = append(weights, weight)
	}
	return weights
}

// rowSizes reads descriptors for the payloads' share of each row, and only page tables for the rest.
func (t *Table) rowSizes(ctx context.Context, columns []*column, spans []Span) ([]int64, error) {
	account := t.engine.Budget.NewAccount(ctx)
	defer account.Close()
	plain := t.newSlabReader(account, slices.DeleteFunc(slices.Clone(columns), (*column).hasPayloads), nil, 0)
	var sizes []int64
	for some := range slices.Chunk(spans, plain.maxOpen()) {
		if err := plain.open(ctx, hulls(some, len(some))); err != nil {
			return nil, err
		}
		for _, span := range some {
			size := plain.rowOverhead + datafile.BytesPerRow(plain.opened[span.Fragment], plain.fields, span.FileRows())
			sizes = append(sizes, slices.Repeat([]int64{size}, int(span.Rows()))...)
		}
	}
	withPayloads := slices.DeleteFunc(slices.Clone(columns), func(c *column) bool { return !c.hasPayloads() })
	if len(withPayloads) == 0 {
		return sizes, nil
	}
	slabs := t.newSlabReader(account, withPayloads, new(spanQueue(spans)), largeSlabBytes)
	slabs.guessSizes = true
	err := slabs.eachRun(ctx, func(r run) {
		for i := range r.rows() {
			sizes[r.place+int64(i)] += r.piece.payloadBytes(r.start + i)
		}
	})
	return sizes, err
}

func (p *piece) payloadBytes(row int) (total int64) {
	for _, located := range p.blobs {
		for _, blob := range located.of(row) {
			total += min(blob.Length, 1<<40)
			if blob.unsized {
				total += assumedObjectBytes
			}
		}
	}
	return total
}
