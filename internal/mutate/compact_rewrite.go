package mutate

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"

	"github.com/lance-flight/lance-flight/internal/ingest"
	"github.com/lance-flight/lance-flight/internal/ingest/convert"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

// rewriter writes the fragments of one compaction, and keeps them for when it is planned again.
type rewriter struct {
	destination ingest.Destination
	done        map[fingerprint][]lance.Fragment
	rounds      int
}

// rewrite returns a rewrite for each group, whose files are durable.
func (r *rewriter) rewrite(ctx context.Context, table *scan.Table, groups []fragmentRun) ([]edit.Rewrite, error) {
	if err := r.destination.Account.Acquire(ctx, stepMemory); err != nil {
		return nil, err
	}
	defer r.destination.Account.Release(stepMemory)
	r.destination.Format = table.Manifest.FormatFor(table.Manifest.Schema)
	output := ingest.NewOutput(ctx, r.destination)
	defer output.Close()
	rewrites := make([]edit.Rewrite, len(groups))
	schema := table.Manifest.Schema.Marshal()
	written := map[fingerprint][]lance.Fragment{}
	for i, group := range groups {
		described := slices.Clone(schema)
		for _, old := range table.Manifest.Fragments[group.start:group.end] {
			rewrites[i].Old = append(rewrites[i].Old, old.ID)
			described = old.Append(described)
		}
		key := fingerprint(sha256.Sum256(described))
		fragments, done := r.done[key]
		if !done {
			if r.rounds >= maxRewriteRounds {
				return nil, wire.Errorf(wire.CommitConflict,
					"other writers keep changing the fragments of %s that are being compacted", table)
			}
			var err error
			if fragments, err = rewriteGroup(ctx, output, table, group); err != nil {
				return nil, err
			}
			written[key] = fragments
		}
		rewrites[i].New = fragments
	}
	// A plan that fails may be tried again, and must not then find files that never became durable.
	if err := output.Wait(); err != nil {
		return nil, err
	}
	maps.Copy(r.done, written)
	if len(written) > 0 {
		r.rounds++
	}
	return rewrites, nil
}

// groupCopy copies the live rows of some fragments to one.
type groupCopy struct {
	table  *scan.Table
	output *ingest.Output
	rows   *convert.Table
	writer *ingest.Writer
	blobs  *blobCopier

	// step is the rows that will be read together next.
	step                []fragmentRows
	stepRows, stepBytes int64
	copied              uint64
	lineage             lineage
}

// rewriteGroup returns the group's one new fragment, or none if it has no live row.
func rewriteGroup(ctx context.Context, output *ingest.Output, table *scan.Table, group fragmentRun) ([]lance.Fragment, error) {
	c := &groupCopy{table: table, output: output, blobs: newBlobCopier(table, output.Destination)}
	fields, err := heldFields(table.Manifest, group)
	if err != nil {
		return nil, err
	}
	if c.rows, err = convert.NewStoredTable(fields); err != nil {
		return nil, err
	}
	if c.writer, err = output.NewWriter(c.rows, ingest.Unlimited); err != nil {
		return nil, err
	}
	for start := group.start; start < group.end; start += stepFragments {
		if err := c.copyFragments(ctx, fragmentRun{start, min(start+stepFragments, group.end)}); err != nil {
			return nil, err
		}
	}
	fragments, err := c.writer.Finish()
	if len(fragments) > 0 && table.Manifest.WriterFlags.Has(lance.FlagStableRowIDs) {
		fragments[0].RowIDs = c.lineage.ids.Marshal()
		fragments[0].CreatedAt, fragments[0].UpdatedAt = c.lineage.created.Marshal(), c.lineage.updated.Marshal()
	}
	return fragments, err
}

// heldFields leaves out the columns that no file of the group holds. They read as null from the new file too.
func heldFields(manifest *lance.Manifest, group fragmentRun) ([]*lance.Field, error) {
	held := lance.HeldFields(manifest.Fragments[group.start:group.end])
	var fields []*lance.Field
	for _, field := range manifest.Schema.Fields {
		if field.Prune(func(part *lance.Field) bool { return held[part.ID] }) != nil {
			if err := field.CheckType(); err != nil {
				return nil, err
			}
			fields = append(fields, field)
		}
	}
	if fields == nil {
		// All that the files held has been dropped, but a file needs a column.
		return manifest.Schema.Fields, nil
	}
	return fields, nil
}

func (c *groupCopy) copyFragments(ctx context.Context, run fragmentRun) error {
	fragments := c.table.Manifest.Fragments[run.start:run.end]
	live, sources := make([][]scan.Span, len(fragments)), make([]fragmentRows, len(fragments))
	err := parallel.Each(ctx, len(fragments), c.output.Store.Workers(), func(ctx context.Context, i int) (err error) {
		fragment := c.table.Fragment(&fragments[i])
		if live[i], err = fragment.Live(ctx); err != nil {
			return err
		}
		// This opens the files, side by side.
		if _, err = fragment.BytesPerRow(ctx, c.rows.Fields, datafile.Rows{End: fragment.PhysicalRows}); err != nil {
			return err
		}
		sources[i] = fragmentRows{fragment: &fragments[i], fields: c.rows.Fields, blobs: copyBlobs}
		sources[i].linked, err = c.blobs.linkablePacks(ctx, &fragments[i])
		return err
	})
	for i := 0; err == nil && i < len(fragments); i++ {
		if c.table.Manifest.WriterFlags.Has(lance.FlagStableRowIDs) {
			err = c.lineage.add(c.table, &fragments[i], live[i])
		}
		if err == nil {
			err = c.add(ctx, sources[i], live[i])
		}
	}
	if err != nil {
		return err
	}
	return c.flush(ctx)
}

// add puts a fragment's live rows in the current step, and in further ones as each fills.
func (c *groupCopy) add(ctx context.Context, source fragmentRows, live []scan.Span) (err error) {
	fragment := source.fragment
	var sized datafile.Rows // the rows that perRow is good for
	var perRow int64
	for _, span := range live {
		for rows := span.FileRows(); rows.Start < rows.End; {
			if rows.Start >= sized.End {
				if sized, perRow, err = nextStep(ctx, c.table, fragment, c.rows.Fields, rows.Start, stepBytes); err != nil {
					return err
				}
			}
			n := min(int64(min(rows.End, sized.End)-rows.Start), stepRows-c.stepRows, (stepBytes-c.stepBytes)/perRow+1)
			if len(c.step) == 0 || c.step[len(c.step)-1].fragment != fragment {
				c.step = append(c.step, source)
			}
			last := &c.step[len(c.step)-1]
			last.rows = append(last.rows, datafile.Rows{Start: rows.Start, End: rows.Start + uint64(n)})
			rows.Start += uint64(n)
			c.stepRows += n
			c.stepBytes += n * perRow
			if c.stepRows >= stepRows || c.stepBytes >= stepBytes {
				if err := c.flush(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (c *groupCopy) flush(ctx context.Context) error {
	step := c.step
	c.step = nil
	c.stepRows, c.stepBytes = 0, 0
	if len(step) == 0 {
		return nil
	}
	read, err := readAll(ctx, c.table, c.output.Store.Workers(), step)
	if err != nil {
		return err
	}
	defer c.rows.Reset()
	for i, columns := range read {
		for column, values := range columns {
			if err := c.rows.Append(column, values, 0, values.Len(), i); err != nil {
				return err
			}
		}
	}
	c.copied += uint64(c.rows.Len())
	return c.writer.Write(c.blobs.resolver(ctx, c.rows, step), c.copied-uint64(c.rows.Len()))
}

// lineage is what a table with stable row ids records about each row.
type lineage struct {
	ids              lance.RowIDs
	created, updated lance.RowVersions
}

func (l *lineage) add(table *scan.Table, fragment *lance.Fragment, live []scan.Span) error {
	ids, err := table.Fragment(fragment).RowIDs()
	if err != nil {
		return err
	}
	created, createdErr := lance.UnmarshalRowVersions(fragment.CreatedAt)
	updated, updatedErr := lance.UnmarshalRowVersions(fragment.UpdatedAt)
	if err := errors.Join(createdErr, updatedErr); err != nil {
		return wire.Errorf(wire.Corrupt, "the manifest of %s: row versions of fragment %d: %w", table, fragment.ID, err)
	}
	for _, span := range live {
		for row := span.Start; row < span.End; row++ {
			l.ids = l.ids.Append(ids.At(row), 1)
			l.created, l.updated = l.created.Append(created.At(row), 1), l.updated.Append(updated.At(row), 1)
		}
	}
	return nil
}
