package mutate

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/lance-flight/lance-flight/blobstore/diskcache"
	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/index"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// CreateIndex builds an index. One that exists is extended to the rows that it does not cover.
func (d *Dataset) CreateIndex(ctx context.Context, request wire.CreateIndexRequest) (*wire.IndexResult, error) {
	ctx = diskcache.Bypass(ctx) // It reads a whole column, once.
	if request.Column == "" {
		return nil, wire.Errorf(wire.BadRequest, `"column" is required`)
	}
	result := &wire.IndexResult{Name: cmp.Or(request.Name, request.Column+"_idx")}
	if err := checkIndexName(result.Name); err != nil {
		return nil, err
	}
	files := d.Begin()
	defer files.End()
	indexes := newIndexer(d, false)
	action := commit.Action{Named: request.Named, Note: request.Note, Body: request}
	made, err := d.Log.Apply(ctx, files, action, d.pastAppends(func(ctx context.Context, table *scan.Table) (*edit.Change, error) {
		segments := segmentsOf(table.Manifest, result.Name)
		spec, err := specFor(table, request, result.Name, segments)
		if err != nil || segments != nil && coverAll(segments, table.Manifest.Fragments) {
			return nil, err
		}
		change := &edit.Change{Operation: lance.OpCreateIndex}
		return change, indexes.addTo(ctx, change, table, spec, segmentsToKeep(table.Manifest, spec))
	}))
	indexes.tidy(ctx, made, err)
	if err != nil {
		return nil, err
	}
	result.Version = made.Version
	result.Replay = made.Replay
	return result, nil
}

// ExtendIndexes is upkeep's CreateIndex, of every index that lacks rows and is built here, in one version.
func (d *Dataset) ExtendIndexes(ctx context.Context) error {
	ctx = diskcache.Bypass(ctx)
	files := d.Begin()
	defer files.End()
	indexes := newIndexer(d, false)
	plan := func(ctx context.Context, table *scan.Table) (*edit.Change, error) {
		m := table.Manifest
		change := &edit.Change{Operation: lance.OpCreateIndex}
		for _, spec := range buildableIndexes(m) {
			if coverAll(segmentsOf(m, spec.name), m.Fragments) {
				continue
			}
			if err := indexes.addTo(ctx, change, table, spec, segmentsToKeep(m, spec)); err != nil {
				return nil, err
			}
		}
		if change.NewIndexes == nil {
			return nil, nil
		}
		return change, nil
	}
	made, err := d.Log.Apply(ctx, files, commit.Action{Upkeep: true}, d.pastOtherRows(d.pastAppends(plan)))
	indexes.tidy(ctx, made, err)
	return err
}

// DropIndex takes an index out of the manifest. Its files go with the versions that have it.
func (d *Dataset) DropIndex(ctx context.Context, request wire.DropIndexRequest) (*wire.VersionResult, error) {
	files := d.Begin()
	defer files.End()
	action := commit.Action{Named: request.Named, Note: request.Note, Body: request}
	return d.Log.Apply(ctx, files, action, func(_ context.Context, head *history.Snapshot) (*commit.Change, error) {
		if names := indexNames(head.Manifest); !slices.Contains(names, request.Name) {
			return nil, wire.Errorf(wire.BadRequest, "%q has no index %q%s", d.Log.Name, request.Name, wire.Hint(request.Name, names))
		}
		change := &edit.Change{Operation: lance.OpCreateIndex, DroppedIndexes: segmentsOf(head.Manifest, request.Name)}
		return d.unlessMoreThanAppends(head, change), nil
	})
}

func checkIndexName(name string) error {
	if (&lance.Index{Name: name}).IsInternal() || wire.CheckUploadName(name) != nil {
		return wire.Errorf(wire.BadRequest, `an index cannot be named %.80q; give a short, printable "name" that does not `+
			`start with "__lance"`, name)
	}
	return nil
}

func indexNames(m *lance.Manifest) (names []string) {
	for i := range m.Indexes {
		if segment := &m.Indexes[i]; !segment.IsInternal() && !slices.Contains(names, segment.Name) {
			names = append(names, segment.Name)
		}
	}
	return names
}

// indexSpec says what to build.
type indexSpec struct {
	name, column, kind, metric string
	field                      *lance.Field
	// details are those of the index, if it exists.
	details []byte
	// model is the segment whose centroids a new one shares, if any.
	model uuid.UUID
}

// specOf returns how to build an index again, or false if that is not done here.
func specOf(schema *lance.Schema, segment *lance.Index) (indexSpec, bool) {
	entry, err := segment.Entry()
	spec := indexSpec{name: segment.Name, kind: segment.Type, metric: segment.Metric(), details: entry.Details}
	columns := schema.Paths(func(field *lance.Field) bool {
		if slices.Equal(segment.Fields, []lance.FieldID{field.ID}) {
			spec.field = field
		}
		return spec.field == field
	})
	builder, known := index.Builders[spec.kind]
	if err != nil || len(columns) == 0 || !known {
		return spec, false
	}
	spec.column = columns[0]
	return spec, builder.Check(spec.column, spec.field) == nil
}

func buildableIndexes(m *lance.Manifest) (specs []indexSpec) {
	for _, name := range indexNames(m) {
		if spec, buildable := specOf(m.Schema, &segmentsOf(m, name)[0]); buildable {
			specs = append(specs, spec)
		}
	}
	return specs
}

// specFor fills in a request's defaults: those of the index, if it exists and has these segments.
func specFor(table *scan.Table, asked wire.CreateIndexRequest, name string, segments []lance.Index) (indexSpec, error) {
	path, err := table.Manifest.Schema.Resolve(asked.Column)
	if err != nil {
		return indexSpec{}, err
	}
	spec := indexSpec{name: name, column: asked.Column, kind: asked.Type, metric: asked.Metric, field: path[len(path)-1]}
	if segments != nil {
		existing, buildable := specOf(table.Manifest.Schema, &segments[0])
		spec.kind = cmp.Or(spec.kind, existing.kind)
		spec.metric = cmp.Or(spec.metric, existing.metric)
		if spec.field != existing.field || spec.kind != existing.kind || spec.metric != existing.metric {
			return spec, wire.Errorf(wire.BadRequest, `index %q exists with another column, type or metric; drop it first, `+
				`or give another "name"`, name)
		}
		if !buildable {
			return spec, wire.Errorf(wire.Unsupported, "index %q is of the type %q, which only Lance builds; optimise it "+
				"with Lance, or drop it and create one of %q", name, spec.kind, wire.IndexTypes)
		}
		return existing, nil
	}
	return spec, spec.complete()
}

func (s *indexSpec) complete() error {
	if s.kind == "" {
		s.kind = wire.BTree
		if !s.field.IsBlob() && s.field.StoredType().ID() == arrow.FIXED_SIZE_LIST {
			s.kind = wire.IVFSQ
		}
	}
	if err := wire.CheckChoice("type", s.kind, wire.IndexTypes...); err != nil {
		return err
	}
	builder := index.Builders[s.kind]
	if !builder.Vectors && s.metric != "" {
		return wire.Errorf(wire.BadRequest, `"metric" belongs to an index of vectors, and this one is %q`, s.kind)
	}
	if builder.Vectors {
		s.metric = cmp.Or(s.metric, wire.L2)
		if err := wire.CheckChoice("metric", s.metric, wire.L2, wire.Cosine, wire.Dot); err != nil {
			return err
		}
	}
	return builder.Check(s.column, s.field)
}
