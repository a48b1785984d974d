package scan

import (
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/index"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/wire"
)

// Segments returns those segments of a field's indexes whose coverage can be trusted. Their types are not checked.
func (t *Table) Segments(field lance.FieldID) (segments []*index.Segment) {
	if t.Manifest.DefersRemap() {
		return nil
	}
	for i := range t.Manifest.Indexes {
		x := &t.Manifest.Indexes[i]
		if !slices.Equal(x.Fields, []lance.FieldID{field}) || x.Fragments == nil {
			continue
		}
		if entry, err := x.Entry(); err == nil {
			segments = append(segments, t.segment(x, entry))
		}
	}
	return segments
}

func (t *Table) segment(x *lance.Index, entry lance.IndexEntry) *index.Segment {
	return &index.Segment{
		Index: x, IndexEntry: entry, Cache: t.engine.indexes, Scheduler: t.engine.Scheduler,
		Locate: func(ctx context.Context, name string) (blobstore.Object, datafile.Source, error) {
			object, err := t.object(ctx, entry.Base, lance.IndexesDir+"/", x.UUID.String()+"/"+name)
			return object, fileSource{t, object}, err
		},
	}
}

// doWithout logs and drops an error that is a segment's own fault, after which its fragments are scanned instead.
func (t *Table) doWithout(ctx context.Context, segment *index.Segment, err error) error {
	switch wire.ReasonOf(err) {
	case wire.Corrupt, wire.Unsupported, wire.ExternalNotAllowed:
		t.history.Logger.WarnContext(ctx, "reading without an index",
			"dataset", t.Name, "index", segment.Name, "error", err)
		return nil
	default:
		return err
	}
}
