package commit

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// readTag returns a tag, or nil.
func (l *Log) readTag(ctx context.Context, name string) (*lance.Tag, error) {
	return l.readTagFile(ctx, l.Key(lance.TagPath(name)))
}

func (l *Log) readTagFile(ctx context.Context, key string) (*lance.Tag, error) {
	data, _, err := l.store.Get(ctx, key)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	return lance.UnmarshalTag(key, data)
}

func onMainLine(branch *string) bool { return branch == nil || *branch == "main" }

func (l *Log) existingTag(ctx context.Context, name string) (*lance.Tag, error) {
	if err := lance.CheckTagName(name); err != nil {
		return nil, err
	}
	tag, err := l.readTag(ctx, name)
	if err != nil || tag != nil {
		return tag, err
	}
	if _, err := l.Latest(ctx); err != nil {
		return nil, err
	}
	return nil, wire.Errorf(wire.VersionNotFound, "%q has no tag %q", l.name, name)
}

// Tagged returns the snapshot that a tag names.
func (l *Log) Tagged(ctx context.Context, name string) (*Snapshot, error) {
	tag, err := l.existingTag(ctx, name)
	if err != nil {
		return nil, err
	}
	if !onMainLine(tag.Branch) {
		return nil, wire.Errorf(wire.Unsupported, "tag %q of %q is on branch %q; only the main line is served", name, l.name, *tag.Branch)
	}
	return l.At(ctx, tag.Version)
}

// tags returns the sorted names of the tags on each version of the main line.
func (l *Log) tags(ctx context.Context) (map[uint64][]string, error) {
	listing, err := l.store.List(ctx, l.Key(lance.TagsDir), blobstore.ListOptions{NamesOnly: true})
	if err != nil {
		return nil, err
	}
	tags := make([]*lance.Tag, len(listing))
	err = forEach(listing, func(i int, info blobstore.Info) (err error) {
		if _, isTag := lance.TagName(info.Key); isTag {
			tags[i], err = l.readTagFile(ctx, info.Key)
		}
		return err
	})
	byVersion := map[uint64][]string{}
	for i, tag := range tags {
		if tag != nil && onMainLine(tag.Branch) {
			name, _ := lance.TagName(listing[i].Key)
			byVersion[tag.Version] = append(byVersion[tag.Version], name)
		}
	}
	for _, names := range byVersion {
		slices.Sort(names)
	}
	return byVersion, err
}

// Tag names a version, or the latest, and so keeps it from cleanup. A tag never moves: naming the same version again
// changes nothing, and naming another is COMMIT_CONFLICT.
func (l *Log) Tag(ctx context.Context, name string, version *uint64) (*wire.TagResult, error) {
	if err := lance.CheckNewTagName(name); err != nil {
		return nil, err
	}
	draft := l.Begin()
	defer draft.End()
	snapshot, err := l.hold(ctx, draft, version)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(lance.Tag{
		Version: snapshot.version(), CreatedAt: l.now(), UpdatedAt: l.now(), ManifestSize: uint64(snapshot.file.size),
	})
	if err != nil {
		return nil, err
	}
	for {
		outcome, err := l.create(ctx, lance.TagPath(name), data)
		if outcome == unclear {
			err = wire.Errorf(wire.OutcomeUnknown, "tag %q of %q may have been made: %w", name, l.name, err)
		}
		if err != nil {
			return nil, err
		}
		tag, err := l.readTag(ctx, name)
		switch {
		case err != nil:
			return nil, err
		case tag == nil:
			continue
		case tag.Version != snapshot.version() || !onMainLine(tag.Branch):
			return nil, l.conflict("tag %q names version %d already; untag it first", name, tag.Version)
		}
		return &wire.TagResult{Tag: name, Version: tag.Version}, nil
	}
}

// hold returns a version, or the latest, which no cleanup of ours removes until the draft ends.
func (l *Log) hold(ctx context.Context, draft *Draft, version *uint64) (*Snapshot, error) {
	for {
		snapshot, err := l.Latest(ctx)
		if err == nil && version != nil {
			snapshot, err = l.At(ctx, *version)
		}
		if err == nil {
			err = draft.pin(ctx, snapshot.version())
		}
		if err != nil {
			return nil, err
		}
		// A cleanup announces its versions before it reads the pins, so one of the two sees the other.
		condemned, err := l.isCondemned(ctx, snapshot.version())
		if err != nil {
			return nil, err
		}
		there, err := l.stillThere(ctx, snapshot.file)
		switch {
		case err != nil || there && !condemned:
			return snapshot, err
		case version != nil:
			return nil, l.versionGone(*version)
		}
	}
}

// Untag removes a tag, which must name the version if one is given, and returns what it named.
func (l *Log) Untag(ctx context.Context, name string, version *uint64) (*wire.TagResult, error) {
	tag, err := l.existingTag(ctx, name)
	if err != nil {
		return nil, err
	}
	if version != nil && *version != tag.Version {
		return nil, l.conflict("tag %q names version %d, not %d", name, tag.Version, *version)
	}
	return &wire.TagResult{Tag: name, Version: tag.Version}, l.store.Delete(ctx, l.Key(lance.TagPath(name)))
}
