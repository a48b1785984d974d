package history

import (
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

// ReadTag returns the tag whose file is at a path, or nil.
func (h *History) ReadTag(ctx context.Context, path string) (*lance.Tag, error) {
	data, err := h.Get(ctx, path)
	if data == nil {
		return nil, err
	}
	return lance.UnmarshalTag(h.Key(path), data)
}

// Tag returns a tag that must exist.
func (h *History) Tag(ctx context.Context, name string) (*lance.Tag, error) {
	if err := lance.CheckTagName(name); err != nil {
		return nil, err
	}
	tag, err := h.ReadTag(ctx, lance.TagPath(name))
	if err != nil || tag != nil {
		return tag, err
	}
	if _, err := h.Latest(ctx); err != nil {
		return nil, err
	}
	return nil, wire.Errorf(wire.VersionNotFound, "%q has no tag %q", h.Name, name)
}

func (h *History) tagged(ctx context.Context, name string) (*Snapshot, error) {
	tag, err := h.Tag(ctx, name)
	if err != nil {
		return nil, err
	}
	if !lance.IsMainLine(tag.Branch) {
		return nil, wire.Errorf(wire.Unsupported, "tag %q of %q is on branch %q; only the main line is served",
			name, h.Name, *tag.Branch)
	}
	return h.At(ctx, tag.Version)
}

// Tags returns the sorted names of the tags on each version of the main line.
func (h *History) Tags(ctx context.Context) (map[uint64][]string, error) {
	listing, err := h.List(ctx, lance.TagsDir, blobstore.ListOptions{NamesOnly: true})
	if err != nil {
		return nil, err
	}
	tags := make([]*lance.Tag, len(listing))
	err = parallel.Requests(listing, func(i int, info blobstore.Info) error {
		if _, isTag := lance.TagName(info.Key); !isTag {
			return nil
		}
		taken, err := h.noteOf(ctx, info.Key, info.Stamp, func(data []byte) (note, error) {
			tag, err := lance.UnmarshalTag(h.Key(info.Key), data)
			return note{tag: tag}, err
		})
		tags[i] = taken.tag
		return err
	})
	byVersion := map[uint64][]string{}
	for i, tag := range tags {
		if tag != nil && lance.IsMainLine(tag.Branch) {
			name, _ := lance.TagName(listing[i].Key)
			byVersion[tag.Version] = append(byVersion[tag.Version], name)
		}
	}
	for _, names := range byVersion {
		slices.Sort(names)
	}
	return byVersion, err
}
