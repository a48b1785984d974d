package history

import (
	"cmp"
	"context"
	"slices"

	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// Versions lists the newest versions that exist, up to limit of them, oldest first.
func (h *History) Versions(ctx context.Context, limit uint64) ([]wire.VersionInfo, error) {
	if _, err := h.Latest(ctx); err != nil {
		return nil, err
	}
	files, err := h.Files(ctx)
	if err != nil {
		return nil, err
	}
	tags, err := h.Tags(ctx)
	if err != nil {
		return nil, err
	}
	versions := []wire.VersionInfo{}
	// A manifest that is vacant, or gone by now, leaves room for an older one.
	for len(files) > 0 && uint64(len(versions)) < limit {
		older := len(files) - int(min(limit-uint64(len(versions)), uint64(len(files))))
		found := make([]wire.VersionInfo, len(files)-older)
		err := h.Each(len(found), func(i int) (err error) {
			found[i], err = h.summary(ctx, files[older+i])
			found[i].Tags = append([]string{}, tags[found[i].Version]...)
			return err
		})
		if err != nil {
			return nil, err
		}
		found = slices.DeleteFunc(found, func(v wire.VersionInfo) bool { return v.Version == 0 })
		versions = append(found, versions...)
		files = files[:older]
	}
	if len(versions) == 0 && limit > 0 {
		return nil, h.NotFound()
	}
	return versions, nil
}

// summary says what a version did, or returns version zero if it does not exist.
func (h *History) summary(ctx context.Context, file File) (_ wire.VersionInfo, err error) {
	if file.stamp == "" {
		if file, _, err = h.stat(ctx, file.Naming, file.Version); err != nil {
			return wire.VersionInfo{}, folder.IgnoreAbsent(err)
		}
	}
	taken, err := h.noteOf(ctx, file.Path(), file.stamp, func(data []byte) (note, error) {
		version, err := h.summarize(ctx, file, data)
		return note{version: version}, err
	})
	return taken.version, err
}

func (h *History) summarize(ctx context.Context, file File, data []byte) (wire.VersionInfo, error) {
	manifest, rows, err := lance.UnmarshalRowCount(h.Key(file.Path()), data)
	if err != nil {
		return wire.VersionInfo{}, err
	}
	snapshot := newSnapshot(manifest, file)
	if !snapshot.Exists() {
		return wire.VersionInfo{}, nil
	}
	info := wire.VersionInfo{Version: file.Version, Timestamp: manifest.Timestamp, Rows: rows}
	transaction, err := h.Transaction(ctx, snapshot)
	if wire.ReasonOf(err) == wire.Corrupt {
		return info, nil // The version's rows do not depend on its transaction.
	}
	if transaction != nil {
		info.Operation = new(operationOf(transaction, manifest.Schema))
		info.Author = property(transaction, AuthorProperty)
		info.Message = property(transaction, MessageProperty)
	}
	return info, err
}

func property(transaction *lance.Transaction, key string) *string {
	if value := transaction.Properties[key]; value != "" {
		return &value
	}
	return nil
}

var operationNames = map[lance.Operation]string{
	lance.OpAppend: "append", lance.OpOverwrite: "overwrite", lance.OpDelete: "delete", lance.OpRewrite: "compact",
	lance.OpRestore: "restore", lance.OpMerge: "columns", lance.OpProject: "columns", lance.OpCreateIndex: "index",
	lance.OpUpdate: "update", lance.OpDataReplacement: "update",
}

// operationOf names what a transaction did as its user would.
func operationOf(t *lance.Transaction, schema *lance.Schema) string {
	switch recorded := t.Properties[OperationProperty]; {
	case recorded != "":
		return recorded
	case t.Properties[CreatesProperty] != "":
		return "append" // Lance creates a table by an overwrite, though there is nothing to replace.
	case t.Operation == lance.OpUpdate && t.RewritesColumns && len(t.Fragments) == 0:
		return "merge"
	case t.Operation == lance.OpUpdate && isMergeInsert(t, schema):
		return "upsert"
	}
	return cmp.Or(operationNames[t.Operation], "other")
}

// isMergeInsert tells Lance's merge_insert, which lists every field as set or rewrites columns in place, from its
// update, which lists those that it was given. With a single column, only an update has anything to replace.
func isMergeInsert(t *lance.Transaction, schema *lance.Schema) bool {
	if len(schema.Fields) == 1 {
		return len(t.Updated)+len(t.Removed) == 0
	}
	kept := func(field *lance.Field) bool { return !slices.Contains(t.MovedFields, field.ID) }
	return t.RewritesColumns || !slices.ContainsFunc(schema.Fields, kept)
}
