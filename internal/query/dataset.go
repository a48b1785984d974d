package query

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/links"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// datasetTable is one version of a dataset.
type datasetTable struct {
	*scan.Table
	minter *links.Minter
}

func (e *Engine) openDataset(ctx context.Context, caller auth.Caller, at wire.At) (*datasetTable, error) {
	version, err := e.catalog.Table(ctx, caller, at)
	if err != nil {
		return nil, err
	}
	return &datasetTable{version, e.minter}, version.AwaitPlanningMemory(ctx)
}

func (t *datasetTable) read(ctx context.Context, plan *ticket.Plan, account *budget.Account, emit emitBatch) error {
	plan.At = t.At()
	stream, err := t.minter.Read(ctx, t.Table, plan, scan.Options{Account: account})
	if err != nil {
		return err
	}
	defer stream.Close()
	return stream.Each(emit)
}

func (t *datasetTable) columns(portable bool) (*columns, error) {
	whole := &ticket.Plan{Blobs: wire.BlobBytes, Portable: portable, WithRowID: true, WithRowAddress: true}
	schema, err := t.Schema(whole)
	if err != nil {
		return nil, err
	}
	stored := t.Manifest.Schema.Fields
	all := &columns{visible: len(stored), presence: map[string]string{}, hidden: map[string]ticket.Column{}}
	fields := append(schema.Fields(), t.hiddenColumns(all, stored, nil)...)
	all.schema = arrow.NewSchema(fields, new(schema.Metadata()))
	return all, nil
}

// hiddenColumns registers the columns that tell about blobs without fetching them, also within structs. A real column
// of the same name wins.
func (t *datasetTable) hiddenColumns(all *columns, fields []*lance.Field, parent []string) (hidden []arrow.Field) {
	for _, field := range fields {
		if !field.HoldsBlob() {
			continue
		}
		path := append(slices.Clone(parent), field.Name)
		add := func(suffix string, form wire.BlobForm, dataType arrow.DataType) string {
			name := strings.Join(path, ".") + suffix
			if t.Manifest.Schema.Field(name) != nil {
				return ""
			}
			all.hidden[name] = ticket.Column{Name: ticket.Input(path).Name, As: name, Blobs: form}
			hidden = append(hidden, arrow.Field{Name: name, Type: dataType, Nullable: true})
			return name
		}
		if field.IsBlob() {
			add("__blob_size", ticket.BlobSizes, arrow.PrimitiveTypes.Int64)
			add("__blob_url", wire.BlobURLs, arrow.BinaryTypes.String)
		} else if field.Shape() == lance.Struct {
			hidden = append(hidden, t.hiddenColumns(all, field.Children, path)...)
		}
		// This one only answers IS NULL, so its name is one that nobody types.
		if standIn := add("\x00\x00presence", ticket.BlobsAsStored, field.StoredField().Type); standIn != "" {
			all.presence[sql.FlatName(path)] = standIn
		}
	}
	return hidden
}
