package commit

import (
	"bytes"
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

// At returns the snapshot of one version, if that version still exists.
func (l *Log) At(ctx context.Context, version uint64) (*Snapshot, error) {
	naming := lance.Descending
	if known := l.lastSeen(); known != nil {
		naming = known.file.naming
	}
	snapshot, err := l.at(ctx, naming, version)
	if err != nil || snapshot.exists() {
		return snapshot, err
	}
	head, err := l.Latest(ctx)
	if err != nil {
		return nil, err
	}
	if version > head.version() || version == 0 {
		return nil, wire.Errorf(wire.VersionNotFound, "%q has no version %d; its latest is %d", l.name, version, head.version())
	}
	if snapshot, err = l.at(ctx, head.file.naming, version); err != nil || snapshot.exists() {
		return snapshot, err
	}
	return nil, l.versionGone(version)
}

func (l *Log) versionGone(version uint64) error {
	return wire.Errorf(wire.VersionNotFound, "version %d of %q was removed by a cleanup", version, l.name)
}

// at returns a version's snapshot, or nil.
func (l *Log) at(ctx context.Context, naming lance.Naming, version uint64) (*Snapshot, error) {
	if version == 0 {
		return nil, nil
	}
	known := l.cached(version).snapshot
	file, _, err := l.statManifest(ctx, naming, version)
	if err == nil && known != nil && known.file == file {
		return known, nil
	}
	var snapshot *Snapshot
	if err == nil {
		snapshot, err = l.open(ctx, file)
	}
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	l.registry.cache.Put(cacheKey{l.name, version}, cached{snapshot: snapshot})
	return snapshot, nil
}

// open returns the snapshot in a file that was just seen. Those who ask at once share one read.
func (l *Log) open(ctx context.Context, file manifestFile) (*Snapshot, error) {
	if known := l.lastSeen(); known != nil && known.file == file {
		return known, nil
	}
	loaded := l.registry.loads.DoChan(l.Key(file.path())+" "+file.stamp, func() (any, error) {
		ctx, cancel := detach(ctx)
		defer cancel()
		var snapshot *Snapshot
		err := parallel.Contain(func() (err error) {
			snapshot, err = l.load(ctx, file, lance.UnmarshalManifest)
			return err
		})
		return snapshot, err
	})
	select {
	case result := <-loaded:
		return result.Val.(*Snapshot), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// load reads a manifest, past the cache. It fails with blobstore.ErrNotFound if there is none.
func (l *Log) load(ctx context.Context, file manifestFile, decode func(string, []byte) (*lance.Manifest, error)) (*Snapshot, error) {
	attempt := l.currentAttempt()
	key := l.Key(file.path())
	data, info, err := l.store.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	file.stamp, file.size = info.Stamp, info.Size
	if attempt != nil && bytes.Equal(attempt.data, data) {
		return attempt.made.foundAt(file), nil
	}
	manifest, err := decode(key, data)
	if err != nil {
		return nil, err
	}
	if manifest.Version != file.version {
		return nil, wire.Errorf(wire.Corrupt, "%s: it holds version %d, and is named for %d", key, manifest.Version, file.version)
	}
	return newSnapshot(manifest, file), nil
}

// loadIfThere is load, with nil for a version that does not exist.
func (l *Log) loadIfThere(ctx context.Context, naming lance.Naming, version uint64) (*Snapshot, error) {
	snapshot, err := l.load(ctx, manifestFile{version: version, naming: naming}, lance.UnmarshalManifest)
	return snapshot, ignoreAbsent(err)
}

// outline is loadIfThere for a caller that has no use for the fragments.
func (l *Log) outline(ctx context.Context, naming lance.Naming, version uint64) (*Snapshot, error) {
	snapshot, err := l.load(ctx, manifestFile{version: version, naming: naming}, lance.UnmarshalOutline)
	return snapshot, ignoreAbsent(err)
}

// manifestBytesAtOnce bounds the manifests that one step holds in memory, going by the size of the newest.
const manifestBytesAtOnce = 16 << 20

// forEachVersion is forEach for visits that each read a manifest.
func forEachVersion[T any](l *Log, items []T, visit func(i int, item T) error) error {
	workers := parallelRequests
	if head := l.lastSeen(); head != nil {
		workers = int(min(max(manifestBytesAtOnce/(head.file.size+1), 2), parallelRequests))
	}
	return parallel.Each(context.Background(), len(items), workers, func(_ context.Context, i int) error { return visit(i, items[i]) })
}

// Versions lists the versions that exist, oldest first.
func (l *Log) Versions(ctx context.Context) ([]wire.VersionInfo, error) {
	if _, err := l.Latest(ctx); err != nil {
		return nil, err
	}
	files, err := l.listManifests(ctx)
	if err != nil {
		return nil, err
	}
	tags, err := l.tags(ctx)
	if err != nil {
		return nil, err
	}
	versions := make([]wire.VersionInfo, len(files))
	err = forEachVersion(l, files, func(i int, file manifestFile) error {
		snapshot, err := l.outline(ctx, file.naming, file.version)
		if snapshot.exists() {
			versions[i] = wire.VersionInfo{
				Version: file.version, Timestamp: snapshot.Manifest.Timestamp, Tags: append([]string{}, tags[file.version]...),
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if versions = slices.DeleteFunc(versions, func(v wire.VersionInfo) bool { return v.Version == 0 }); len(versions) == 0 {
		return nil, l.notFound()
	}
	return versions, nil
}
