package history

import (
	"context"

	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// noteKey names the content of a file.
type noteKey struct{ key, stamp string }

// note is what is kept of a manifest, or of a tag. The zero note is that of a file that is absent.
type note struct {
	version wire.VersionInfo
	tag     *lance.Tag
}

func (n note) MemorySize() int64 {
	const fixed = 256
	if n.version.Message == nil {
		return fixed
	}
	return fixed + int64(len(*n.version.Message))
}

// noteOf reads a file only if it has no note under that stamp. No note has the empty one.
func (h *History) noteOf(ctx context.Context, path, stamp string, take func([]byte) (note, error)) (note, error) {
	key := h.Key(path)
	if known, ok := h.cache.notes.Get(noteKey{key, stamp}); ok {
		return known, nil
	}
	data, info, err := h.Store.Get(ctx, key)
	if err != nil {
		return note{}, folder.IgnoreAbsent(err)
	}
	taken, err := take(data)
	if err == nil && stamp != "" {
		h.cache.notes.Put(noteKey{key, info.Stamp}, taken)
	}
	return taken, err
}
