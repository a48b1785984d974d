package scan

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/url"
	"strings"
	"sync"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/location"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// Blob is where one value of a blob column lies.
type Blob struct {
	blobstore.Extent
	// Err is why the blob cannot be read, if it cannot.
	Err     error
	Address lance.RowAddr
	Kind    lance.BlobKind
	Null    bool
	// Whole is true if the extent is known to be all of its object.
	Whole bool

	// unsized marks a reference to a whole object whose length has not been looked up.
	unsized bool
	// asText marks a blob that is sent as a URL or a digest, and so is not in its batch's buffer.
	asText bool
	// row is the blob's row in its batch.
	row int32
}

// Locator finds the blobs of one field of one fragment.
type Locator struct {
	Field *lance.Field
	table *Table
	file  blobstore.Object
	// home is the base that the file lies in, if any. In a clone, managed blobs stay beside their data file.
	home *lance.BaseID
	// Rows in a run mostly share their sidecar or URI, so the last one is remembered.
	last       lance.Descriptor
	lastObject blobstore.Object
}

// Locator returns the locator for a blob field. A field that the fragment lacks has only nulls, and nothing to locate.
func (f Fragment) Locator(ctx context.Context, field *lance.Field) (l Locator, err error) {
	l = Locator{Field: field, table: f.table}
	if entry := f.FileWith(field.ID); entry != nil {
		l.home = entry.Base
		l.file, err = f.DataObject(ctx, entry)
	}
	return l, err
}

// Locate returns a descriptor's blob, with any fault in its Err. A whole external object gets its length from Measure.
func (l *Locator) Locate(ctx context.Context, d lance.Descriptor) Blob {
	blob := Blob{Kind: d.Kind, Whole: d.Kind == lance.Dedicated, unsized: d.Kind == lance.External && d.Size == 0}
	if d.Kind == lance.Dedicated {
		d.Position = 0
	}
	if d.Position > math.MaxInt64 || d.Size > math.MaxInt64-d.Position {
		reason := wire.Corrupt
		if d.Kind == lance.External {
			reason = wire.ExternalUnavailable
		}
		blob.Err = wire.Errorf(reason, "%s: no object holds %d bytes at %d", l.file.Key, d.Size, d.Position)
		return blob
	}
	if d.Kind != l.last.Kind || d.ID != l.last.ID || d.URI != l.last.URI || l.lastObject.Store == nil {
		d.URI = strings.Clone(d.URI)
		if l.lastObject, blob.Err = l.object(ctx, d); blob.Err != nil {
			l.lastObject = blobstore.Object{}
			return blob
		}
		l.last = d
	}
	blob.Extent = blobstore.Extent{Object: l.lastObject, Offset: int64(d.Position), Length: int64(d.Size)}
	return blob
}

func (l *Locator) object(ctx context.Context, d lance.Descriptor) (blobstore.Object, error) {
	switch t := l.table; d.Kind {
	case lance.Inline:
		return l.file, nil
	case lance.Packed, lance.Dedicated:
		return blobstore.Object{Store: l.file.Store, Key: lance.SidecarPath(l.file.Key, lance.BlobID(d.ID))}, nil
	case lance.External:
		if d.ID == 0 {
			return notAllowedIfMalformed(t.engine.Externals.Resolve(ctx, d.URI))
		}
		base, err := t.base(lance.BaseID(d.ID))
		if err != nil {
			return blobstore.Object{}, err
		}
		return notAllowedIfMalformed(t.engine.Externals.ResolveUnder(ctx, base.Path, d.URI))
	case lance.Managed:
		return t.object(ctx, l.home, "", d.URI)
	case lance.ManagedInBase:
		return t.object(ctx, new(lance.BaseID(d.ID)), "", d.URI)
	}
	return blobstore.Object{}, wire.Errorf(wire.Unsupported, "%s holds a blob of kind %d", l.file.Key, d.Kind)
}

// notAllowedIfMalformed is for a stored URI: the reader did not write it, and it lies under no allowed prefix.
func notAllowedIfMalformed(object blobstore.Object, err error) (blobstore.Object, error) {
	if wire.ReasonOf(err) == wire.BadBlob {
		err = wire.Errorf(wire.ExternalNotAllowed, "%w", err)
	}
	return object, err
}

// absoluteURI returns a reference's URI as a put would take it.
func (t *Table) absoluteURI(d lance.Descriptor) (string, error) {
	if d.ID == 0 {
		return d.URI, nil
	}
	base, err := t.base(lance.BaseID(d.ID))
	if err != nil {
		return "", err
	}
	prefix, err := location.Normalize(base.Path)
	return strings.TrimSuffix(prefix, "/") + (&url.URL{Path: "/" + d.URI}).EscapedPath(), err
}

// Measure looks up the lengths of references to whole objects. A failure goes in that blob's Err.
func (t *Table) Measure(ctx context.Context, lists ...[]Blob) error {
	var byObject map[blobstore.Object][]*Blob
	var objects []blobstore.Object
	workers := 1
	for _, blobs := range lists {
		for i := range blobs {
			blob := &blobs[i]
			if !blob.unsized || blob.Err != nil {
				continue
			}
			if byObject == nil {
				byObject = map[blobstore.Object][]*Blob{}
			}
			byObject[blob.Object] = append(byObject[blob.Object], blob)
			if len(byObject) > len(objects) {
				objects = append(objects, blob.Object)
			}
			workers = max(workers, blob.Object.Store.Profile().ScanWorkers)
		}
	}
	if objects == nil {
		return nil
	}
	// Asking a store that is down about every other object would only multiply the wait.
	var down sync.Map
	sizeOf := func(ctx context.Context, object blobstore.Object) (int64, error) {
		if cause, known := down.Load(object.Store); known {
			return 0, cause.(error)
		}
		size, err := t.engine.Scheduler.Size(ctx, object)
		if object.Store.Profile().Retries && wire.ReasonOf(err).Retryable() {
			down.Store(object.Store, err)
		}
		return size, err
	}
	return parallel.Each(ctx, len(objects), workers, func(ctx context.Context, i int) error {
		size, err := sizeOf(ctx, objects[i])
		for _, blob := range byObject[objects[i]] {
			blob.unsized = false
			if err == nil && blob.Offset <= size {
				blob.Length, blob.Whole = size-blob.Offset, blob.Offset == 0
			} else {
				blob.Err = t.Unreadable(ctx, blob, cmp.Or(err, blobstore.ErrShort))
			}
		}
		return ctx.Err()
	})
}

// Unreadable gives a failed read of a blob its reason.
func (t *Table) Unreadable(ctx context.Context, blob *Blob, err error) error {
	if blob.Kind != lance.External {
		return t.lost(ctx, blob.Object, blob.Offset, err)
	}
	if reason := blobstore.ReasonIfLost(err, true); reason != "" {
		return wire.Errorf(reason, "%s: %w", blob.Object.URL(), err)
	}
	return err
}

// Blame adds to a blob's fault where it is.
func (t *Table) Blame(column string, blob *Blob) error {
	return fmt.Errorf("column %q of %s, row address %d: %w", column, t, blob.Address, blob.Err)
}

// BlobList is the payloads of a plan, in its order, to be located some at a time.
type BlobList struct {
	Table  *Table
	name   string
	column *column
	spans  packedSpans
}

// Blobs selects the payloads of a plan, and reads none.
func (t *Table) Blobs(ctx context.Context, plan *ticket.Plan) (_ *BlobList, err error) {
	list := &BlobList{Table: t, name: plan.Payloads.Column}
	if list.column, err = t.payloadColumn(list.name, presentation{}); err != nil {
		return nil, err
	}
	if err := t.Select(ctx, plan, list.spans.add); err != nil {
		return nil, err
	}
	if rows := list.Left(); rows > wire.MaxURLRows {
		return nil, wire.Errorf(wire.TooLarge,
			`%d rows are selected and the limit is %d; scan with "blobs": "urls" instead`, rows, wire.MaxURLRows)
	}
	return list, nil
}

// Left counts the blobs that Next has not given yet.
func (l *BlobList) Left() int64 { return l.spans.rows }

// Next locates and measures some more blobs. It fails if any does.
func (l *BlobList) Next(ctx context.Context, account *budget.Account, rows int64) ([]Blob, error) {
	blobs := make([]Blob, 0, rows)
	slabs := l.Table.newSlabReader(account, []*column{l.column}, new(spanQueue(l.spans.take(rows))), filterSlabBytes)
	err := slabs.eachRun(ctx, func(r run) { blobs = append(blobs, r.piece.blobs[0].values[r.start:r.end]...) })
	return blobs, cmp.Or(err, l.Fault(blobs))
}

// Fault returns the first fault of some of the list's blobs.
func (l *BlobList) Fault(blobs []Blob) error {
	for i := range blobs {
		if blobs[i].Err != nil {
			return l.Table.Blame(l.name, &blobs[i])
		}
	}
	return nil
}
