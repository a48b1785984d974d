package scan

import (
	"context"
	"fmt"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/blobstore/diskcache"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// Table is one version of a dataset. It is safe for concurrent use.
type Table struct {
	*history.Snapshot
	Name string

	engine  *Engine
	history *history.History
	// only is set by Narrowed, and tally by Explain, each on a copy.
	only  candidates
	tally *tally
}

// String names the version for an error message.
func (t *Table) String() string { return fmt.Sprintf("%q at version %d", t.Name, t.Manifest.Version) }

// At returns what pins a read to this very version.
func (t *Table) At() wire.At {
	return wire.At{Dataset: t.Name, Version: new(t.Manifest.Version), Snapshot: t.ID}
}

// object resolves a path that a manifest or descriptor gives. Someone else may have written it, so it must stay inside
// the dataset or its base. folder applies unless the base is itself that folder.
func (t *Table) object(ctx context.Context, baseID *lance.BaseID, folder, path string) (blobstore.Object, error) {
	if !lance.IsInside(path) {
		return blobstore.Object{}, wire.Errorf(wire.Corrupt,
			"%s names the path %q, which leads out of its folder", t, path)
	}
	if baseID == nil {
		return blobstore.Object{Store: t.engine.Store, Key: t.Name + lance.DatasetSuffix + "/" + folder + path}, nil
	}
	base, err := t.base(*baseID)
	if err != nil {
		return blobstore.Object{}, err
	}
	if base.IsDatasetRoot {
		path = folder + path
	}
	return t.engine.Externals.ResolveBase(ctx, base.Path, path)
}

func (t *Table) base(id lance.BaseID) (*lance.BasePath, error) {
	if base := t.Manifest.Base(id); base != nil {
		return base, nil
	}
	return nil, wire.Errorf(wire.Corrupt, "%s uses base path %d, which its manifest does not list", t, id)
}

// lost explains a failed read of one of the version's own files: cleanup or a drop may have removed the version since
// the read began, and only otherwise is the dataset damaged.
func (t *Table) lost(ctx context.Context, object blobstore.Object, offset int64, err error) error {
	if blobstore.ReasonIfLost(err, false) == "" {
		return err
	}
	now, lookErr := t.history.At(ctx, t.Manifest.Version)
	if lookErr != nil {
		return lookErr
	}
	if now.ID != t.ID {
		return wire.Errorf(wire.VersionNotFound, "%s was dropped while it was being read", t)
	}
	return wire.Errorf(wire.Corrupt, "%s: at %d: %w", object.Key, offset, err)
}

// NewRead begins a read of the table, as the disk cache knows it.
func (t *Table) NewRead() *diskcache.Read {
	return diskcache.NewRead(t.history.Key(t.File.Path()), t.File.Stamp())
}
