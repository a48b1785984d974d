package scan

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// projection is the columns of a result.
type projection struct {
	columns []*column
	schema  *arrow.Schema
	// blobColumns gives the column of each blob field whose payloads or URLs are wanted.
	blobColumns   []*column
	readsPayloads bool
	// madeBytes is what the columns that no piece holds add to each row.
	madeBytes int64
}

func newProjection(columns []*column, metadata *arrow.Metadata) *projection {
	p := &projection{columns: columns}
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = c.out
		for range c.blobs {
			p.blobColumns = append(p.blobColumns, c)
		}
		if c.origin != fromField || c.blobs != nil {
			p.madeBytes += 8
		}
	}
	p.readsPayloads = slices.ContainsFunc(columns, (*column).hasPayloads)
	p.schema = arrow.NewSchema(fields, metadata)
	return p
}

// commonProjection identifies the projections that are kept with a snapshot: those that name no extra columns, whose
// number a client cannot inflate.
type commonProjection struct {
	blob                   string
	look                   presentation
	ids, addresses, chunks bool
}

func (t *Table) project(plan *ticket.Plan) (*projection, error) {
	look := presentation{blobs: plan.Blobs, portable: plan.Portable, failuresAsNull: plan.FailuresAsNull}
	if plan.Columns != nil || plan.Rows.Nearest != nil {
		return t.buildProjection(plan, look)
	}
	if plan.Payloads.Column != "" {
		if _, err := t.blobPath(plan.Payloads.Column); err != nil {
			return nil, err
		}
	}
	chunked := plan.Payloads.ChunkBytes > 0
	key := commonProjection{plan.Payloads.Column, look, plan.WithRowID, plan.WithRowAddress, chunked}
	kept, err := t.Derived(key, func() (any, error) { return t.buildProjection(plan, look) })
	if err != nil {
		return nil, err
	}
	return kept.(*projection), nil
}

func (t *Table) buildProjection(plan *ticket.Plan, look presentation) (*projection, error) {
	var columns []*column
	made := func(name string, dataType arrow.DataType, from origin) {
		field := arrow.Field{Name: name, Type: dataType, Nullable: from == fromError}
		columns = append(columns, &column{out: field, origin: from})
	}
	metadata := map[string]string{}
	if plan.Payloads.Column == "" {
		maps.Copy(metadata, t.Manifest.Schema.Metadata)
	} else {
		data, err := t.payloadColumn(plan.Payloads.Column, look)
		if err != nil {
			return nil, err
		}
		made("request_index", arrow.PrimitiveTypes.Int64, fromRequestIndex)
		made("row_address", arrow.PrimitiveTypes.Uint64, fromRowAddress)
		columns = append(columns, data)
	}
	if plan.Payloads.ChunkBytes > 0 {
		made("offset", arrow.PrimitiveTypes.Uint64, fromChunkOffset)
		made("size", arrow.PrimitiveTypes.Uint64, fromWholeSize)
	}
	named, err := t.namedColumns(t.wantedColumns(plan), look)
	if err != nil {
		return nil, err
	}
	columns = append(columns, named...)
	if nearest := plan.Rows.Nearest; nearest != nil {
		if nearest.Vectors != nil {
			made(wire.QueryIndex, arrow.PrimitiveTypes.Int32, fromQueryIndex)
		}
		made(wire.Distance, arrow.PrimitiveTypes.Float32, fromDistance)
	}
	if look.failuresAsNull {
		made("error", arrow.BinaryTypes.String, fromError)
	}
	seen := make(map[string]bool, len(columns))
	for _, c := range columns {
		if seen[c.out.Name] {
			return nil, wire.Errorf(wire.BadRequest, "two columns of the result would be named %q", c.out.Name)
		}
		seen[c.out.Name] = true
		if look.portable && c.origin != fromField {
			c.out = portableField(c.out)
		}
	}
	metadata[wire.VersionKey] = strconv.FormatUint(t.Manifest.Version, 10)
	metadata[wire.SnapshotKey] = t.ID
	return newProjection(columns, new(arrow.MetadataFrom(metadata))), nil
}

// wantedColumns adds to a plan's columns those that it leaves unnamed.
func (t *Table) wantedColumns(plan *ticket.Plan) []ticket.Column {
	wanted := slices.Clip(plan.Columns)
	if nearest := plan.Rows.Nearest; nearest != nil {
		// A search adds its own columns, whether or not they are named.
		wanted = slices.DeleteFunc(slices.Clone(wanted), func(c ticket.Column) bool {
			return c.Name == wire.Distance || c.Name == wire.QueryIndex && nearest.Vectors != nil
		})
	}
	if wanted == nil && plan.Payloads.Column == "" {
		for _, field := range t.Manifest.Schema.Fields {
			wanted = append(wanted, ticket.Column{Name: field.Name})
		}
	}
	if id := (ticket.Column{Name: lance.RowIDColumn}); plan.WithRowID && !slices.Contains(wanted, id) {
		wanted = append(wanted, id)
	}
	if address := (ticket.Column{Name: lance.RowAddrColumn}); plan.WithRowAddress && !slices.Contains(wanted, address) {
		wanted = append(wanted, address)
	}
	return wanted
}

type planningBytesKey struct{}

// AwaitPlanningMemory has the call's request pay for projecting all the table's columns and sending their schema. For
// a table of ordinary width that costs nothing.
func (t *Table) AwaitPlanningMemory(ctx context.Context) error {
	const fieldBytes, textCopies, negligible = 2 << 10, 4, 256 << 10
	size, _ := t.Derived(planningBytesKey{}, func() (any, error) {
		size := textCopies * int64(len(t.Manifest.Schema.Marshal()))
		for range t.Manifest.Schema.Walk() {
			size += fieldBytes
		}
		return size, nil
	})
	return budget.Expect(ctx, size.(int64)-negligible)
}
