package mutate

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/index"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// ownUUIDVersion tells the segments built here, which held only live rows, from Lance's, whose UUIDs are random.
const ownUUIDVersion = 7

// indexer builds the segments of one action, and keeps them for when it is planned again.
type indexer struct {
	dataset *Dataset
	// whole is set if a segment is of no use once any fragment that it was built from has changed.
	whole bool
	built map[string]*builtSegment
	// started has the folder of every segment that was begun.
	started []string
}

type builtSegment struct {
	lance.Index
	spec indexSpec
	// sources say what each covered fragment's values were read from.
	sources map[fingerprint]bool
	rounds  int
}

func newIndexer(d *Dataset, whole bool) *indexer {
	return &indexer{dataset: d, whole: whole, built: map[string]*builtSegment{}}
}

// addTo gives a change a segment over the rows of a table that the kept ones lack, in place of the index's others.
func (x *indexer) addTo(
	ctx context.Context, change *edit.Change, table *scan.Table, spec indexSpec, kept []lance.Index,
) error {
	if kept == nil || !coverAll(kept, table.Manifest.Fragments) {
		segment, err := x.segmentBeside(ctx, table, spec, kept)
		if errors.Is(err, index.ErrUnfitModel) {
			return x.addTo(ctx, change, table, spec, nil)
		}
		if err != nil {
			return err
		}
		change.NewIndexes = append(change.NewIndexes, segment.Index)
		change.IndexesAddresses = change.IndexesAddresses || !index.Builders[spec.kind].Vectors
	}
	for _, old := range segmentsOf(table.Manifest, spec.name) {
		if !slices.ContainsFunc(kept, func(segment lance.Index) bool { return segment.UUID == old.UUID }) {
			change.DroppedIndexes = append(change.DroppedIndexes, old)
		}
	}
	return nil
}

func (x *indexer) segmentBeside(
	ctx context.Context, whole *scan.Table, spec indexSpec, kept []lance.Index,
) (*builtSegment, error) {
	rest := *whole.Manifest
	rest.Fragments = uncovered(kept, rest.Fragments)
	table, err := x.dataset.tableWith(whole, &rest)
	if err != nil {
		return nil, err
	}
	if kept != nil && index.Builders[spec.kind].Vectors {
		spec.model = kept[0].UUID
	}
	rounds := 1
	if earlier := x.built[spec.name]; earlier != nil {
		if earlier.reuse(table, spec) && (!x.whole || !earlier.hasLostAny()) {
			return earlier, nil
		}
		rounds += earlier.rounds
	}
	if rounds > maxRewriteRounds {
		return nil, wire.Errorf(wire.CommitConflict,
			"other writers keep changing the rows of %s that are being indexed", table)
	}
	entry, err := x.build(ctx, table, spec)
	if err != nil {
		return nil, err
	}
	segment := &builtSegment{Index: entry, spec: spec, sources: map[fingerprint]bool{}, rounds: rounds}
	for i := range rest.Fragments {
		segment.sources[sourceOf(&rest.Fragments[i], spec.field)] = true
	}
	x.built[spec.name] = segment
	return segment, nil
}

func sourceOf(fragment *lance.Fragment, field *lance.Field) fingerprint {
	source := &lance.Fragment{ID: fragment.ID}
	if file := fragment.FileWith(field.ID); file != nil {
		source.Files = []lance.DataFile{{Path: file.Path}}
	}
	return fingerprintOf(nil, source)
}

// reuse narrows the coverage to the fragments of a later table whose values are as they were, if that is most of it.
func (s *builtSegment) reuse(table *scan.Table, spec indexSpec) bool {
	if spec.field.ID != s.spec.field.ID || spec.kind != s.spec.kind || spec.metric != s.spec.metric ||
		spec.model != s.spec.model {
		return false
	}
	covered, rows := roaring.New(), uint64(0)
	for i := range table.Manifest.Fragments {
		if fragment := &table.Manifest.Fragments[i]; s.sources[sourceOf(fragment, spec.field)] {
			covered.Add(uint32(fragment.ID))
			rows += fragment.LiveRows()
		}
	}
	s.Fragments = covered
	return 2*rows > table.Rows()
}

func (s *builtSegment) hasLostAny() bool {
	return s.Fragments.GetCardinality() < uint64(len(s.sources))
}

func (x *indexer) build(ctx context.Context, table *scan.Table, spec indexSpec) (none lance.Index, err error) {
	id, err := uuid.NewV7()
	if err != nil {
		return none, err
	}
	log, m := x.dataset.Log, table.Manifest
	dir := (&lance.Index{UUID: id}).Dir()
	x.started = append(x.started, dir)
	account := x.dataset.Engine.Budget.NewAccount(ctx)
	defer account.Close()
	var files sync.Map
	defer func() {
		for _, file := range files.Range {
			file.(*blobstore.Writer).Abort()
		}
	}()
	var model *index.Segment
	for _, segment := range table.Segments(spec.field.ID) {
		if segment.UUID == spec.model {
			model = segment
		}
	}
	entry := lance.IndexEntry{DatasetVersion: m.Version}
	entry.IndexLayout, err = index.Builders[spec.kind].Write(ctx, &index.Build{
		Column: spec.column, Field: spec.field, Metric: spec.metric, Details: spec.details, Format: m.StorageVersion(),
		StableRowIDs: m.WriterFlags.Has(lance.FlagStableRowIDs), RowCount: table.Rows(), Account: account, Model: model,
		Rows: func(ctx context.Context, visit func(values arrow.Array, addresses, ids []uint64) error) error {
			return eachValue(ctx, table, spec.column, scan.Options{Account: account}, visit)
		},
		Create: func(ctx context.Context, name string) (*blobstore.Writer, error) {
			file, err := log.Store.Create(ctx, log.Key(dir+"/"+name))
			if err == nil {
				files.Store(name, file)
			}
			return file, err
		},
	})
	if err != nil {
		return none, err
	}
	for name, file := range files.Range {
		entry.Files = append(entry.Files, lance.IndexFile{Name: name.(string), Size: uint64(file.(*blobstore.Writer).Size())})
	}
	covered := roaring.New()
	for i := range m.Fragments {
		covered.Add(uint32(m.Fragments[i].ID))
	}
	return lance.NewIndex(id, spec.name, spec.field.ID, covered, entry, log.Now())
}

func eachValue(ctx context.Context, table *scan.Table, column string, options scan.Options,
	visit func(values arrow.Array, addresses, ids []uint64) error,
) error {
	plan := &ticket.Plan{Columns: []ticket.Column{{Name: column}, {Name: wire.RowAddress}, {Name: wire.RowID}}}
	stream, err := table.Read(ctx, plan, options)
	if err != nil {
		return err
	}
	defer stream.Close()
	return stream.Each(func(batch arrow.RecordBatch) error {
		numbers := func(i int) []uint64 { return arrow.GetValues[uint64](batch.Column(i).Data(), 1) }
		return visit(batch.Column(0), numbers(1), numbers(2))
	})
}

// tidy deletes the segments that the action's version, if it made one, does not have.
func (x *indexer) tidy(ctx context.Context, made *wire.VersionResult, failure error) {
	if wire.ReasonOf(failure) == wire.OutcomeUnknown || len(x.started) == 0 {
		return
	}
	ctx, cancel := parallel.Detach(ctx)
	defer cancel()
	log, unused := x.dataset.Log, x.started
	if failure == nil {
		snapshot, err := log.History.At(ctx, made.Version)
		if err != nil {
			return
		}
		for _, segment := range snapshot.Manifest.Indexes {
			unused = slices.DeleteFunc(unused, func(dir string) bool { return dir == segment.Dir() })
		}
	}
	for _, dir := range unused {
		log.BestEffort("discard an index", log.Store.DeleteTree(ctx, log.Key(dir)))
	}
}
