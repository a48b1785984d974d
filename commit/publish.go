package commit

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// attempt is a manifest that is being created. A reader that finds its bytes need not decode them.
type attempt struct {
	parent, made *Snapshot
	data         []byte
	// written are the data files that it adds.
	written []lance.DataFile
}

func (l *Log) currentAttempt() *attempt {
	l.registry.mu.Lock()
	defer l.registry.mu.Unlock()
	if q := l.registry.queues[l.name]; q != nil {
		return q.attempt
	}
	return nil
}

// publish creates the builder's manifest. It returns neither snapshot nor error if another writer was first.
func (l *Log) publish(ctx context.Context, q *queue, b *builder) (*Snapshot, error) {
	made := b.finish()
	var extended *lance.Manifest
	if b.transaction.Operation == lance.OpAppend {
		extended = b.head.Manifest
	}
	a := &attempt{parent: b.head, made: made, data: made.Manifest.MarshalAfter(extended), written: b.written}
	l.registry.mu.Lock()
	q.attempt = a
	l.registry.mu.Unlock()

	// The manifest holds its transaction. The file is for Lance releases that look nowhere else.
	transaction := l.Key(transactionPath(made.Manifest))
	var outcome creation
	var err error
	_ = l.together(
		func() error {
			l.shrug("write a transaction", l.store.PutHint(ctx, transaction, made.Manifest.Transaction))
			return nil
		},
		func() error {
			outcome, err = l.create(ctx, made.file.path(), a.data)
			return nil
		},
	)
	made = nil
	switch outcome {
	case created, vanished:
		made, err = l.confirm(ctx, a, outcome)
	case taken, refused, unclear:
	}
	if err != nil && outcome != refused {
		return nil, wire.Errorf(wire.OutcomeUnknown, "version %d of %q may or may not hold this commit: %w", a.made.version(), l.name, err)
	}
	if made == nil {
		l.shrug("delete a transaction", l.store.Delete(ctx, transaction))
		return nil, err
	}
	l.noteReceipts(a)
	return made, nil
}

// noteReceipts forgets the receipts that a version left out, and notes that its own are about to be copied.
func (l *Log) noteReceipts(a *attempt) {
	var before map[string]string
	if a.parent != nil {
		before = a.parent.Manifest.TableMetadata
	}
	after := a.made.Manifest.TableMetadata
	for key, receipt := range before {
		if after[key] != receipt {
			l.registry.copied.forget(receipt)
		}
	}
	prefix := l.receiptPrefix()
	for key, receipt := range after {
		if before[key] != receipt && strings.HasPrefix(key, prefix) {
			l.registry.copied.set(receipt, false)
		}
	}
}

// confirm makes sure that a manifest that was created is part of the history. A cleanup or a drop frees version numbers,
// and a writer that stalled could take one again, with rows that nobody would ever see. It returns nil for such a
// manifest, having deleted it.
func (l *Log) confirm(ctx context.Context, a *attempt, outcome creation) (made *Snapshot, err error) {
	for try := range createAttempts {
		if made, err = l.confirmOnce(ctx, a, outcome); err == nil || errors.Is(err, errNoEvidence) {
			break
		}
		if sleep(ctx, 20*time.Millisecond<<try) != nil {
			break
		}
	}
	return made, err
}

func (l *Log) confirmOnce(ctx context.Context, a *attempt, outcome creation) (*Snapshot, error) {
	var newest manifestFile
	parentKept := a.parent == nil
	err := l.together(
		func() (err error) {
			newest, err = l.findNewest(ctx, a.parent)
			return ignoreAbsent(err)
		},
		func() (err error) {
			if a.parent != nil {
				parentKept, err = l.stillThere(ctx, a.parent.file)
			}
			return err
		},
	)
	if err != nil {
		return nil, err
	}
	if outcome == created && parentKept && newest.version == a.made.version() && newest.size == int64(len(a.data)) {
		made := a.made.foundAt(newest)
		l.rememberHead(cached{snapshot: made}, a.parent)
		l.shrug("write the version hint", l.writeHint(ctx, made.version()))
		return made, nil
	}
	l.registry.rivalry.note(l.name)
	head, err := l.head(ctx)
	if err != nil {
		return nil, err
	}
	stands, err := l.stands(ctx, a, head, parentKept && outcome == created)
	switch {
	case err != nil:
		return nil, err
	case !stands:
		return nil, l.retract(ctx, a)
	}
	l.shrug("write the version hint", l.writeHint(ctx, head.version()))
	return a.made, nil
}

var errNoEvidence = errors.New("the versions around it were removed meanwhile")

// stands weighs the evidence on a manifest that is not the newest, or whose parent has gone.
func (l *Log) stands(ctx context.Context, a *attempt, head *Snapshot, parentKept bool) (bool, error) {
	version := a.made.version()
	if head.version() < version {
		return false, nil // The dataset was dropped.
	}
	if head.version() == version {
		if !head.is(a.made) {
			return false, nil
		}
		return l.parentWasCleanedUp(ctx, a)
	}
	if holdsAny(head, a.written) {
		return true, nil
	}
	successor := head
	if head.version() > version+1 {
		var err error
		if successor, err = l.loadIfThere(ctx, head.file.naming, version+1); err != nil {
			return false, err
		}
	}
	if successor != nil {
		transaction, err := l.Transaction(ctx, successor)
		switch {
		case err != nil:
			return false, err
		case transaction != nil && transaction.Properties[parentProperty] != "":
			return transaction.Properties[parentProperty] == a.made.ID, nil
		case holdsAny(successor, a.written):
			return true, nil
		case transaction != nil && transaction.Operation == lance.OpAppend && len(a.written) > 0:
			return false, nil
		}
	}
	removed, err := l.removedVersions(ctx, version, version)
	if first, listed := removed[version]; err != nil || listed {
		return first.Snapshot == a.made.ID, err
	}
	if parentKept && successor != nil {
		return true, nil
	}
	return false, errNoEvidence
}

// parentWasCleanedUp tells, for the newest manifest, a cleanup of its parent from a drop of its dataset.
func (l *Log) parentWasCleanedUp(ctx context.Context, a *attempt) (bool, error) {
	if a.parent == nil {
		return true, nil
	}
	version := a.parent.version()
	found, err := l.outline(ctx, a.parent.file.naming, version)
	if err != nil || found != nil {
		return found.is(a.parent), err
	}
	removed, err := l.removedVersions(ctx, version, version)
	if err != nil || removed[version].Snapshot == a.parent.ID {
		return err == nil, err
	}
	if marker, err := readRecord[dropMarker](ctx, l, dropPath); err != nil || marker != nil {
		return false, err
	}
	files := dataPaths(a.made.Manifest.Fragments)
	err = l.requireFiles(ctx, files[:min(len(files), 1)])
	if wire.ReasonOf(err) == wire.UploadAborted {
		return false, nil
	}
	return err == nil, err
}

func holdsAny(snapshot *Snapshot, files []lance.DataFile) bool {
	if len(files) == 0 {
		return false
	}
	for _, fragment := range slices.Backward(snapshot.Manifest.Fragments) {
		if slices.ContainsFunc(fragment.Files, func(file lance.DataFile) bool { return file.Path == files[0].Path }) {
			return true
		}
	}
	return false
}

// retract deletes a manifest that is no part of the history, if it is still there.
func (l *Log) retract(ctx context.Context, a *attempt) error {
	key := l.Key(a.made.file.path())
	found, _, err := l.store.Get(ctx, key)
	if errors.Is(err, blobstore.ErrNotFound) || err == nil && !bytes.Equal(found, a.data) {
		return nil
	}
	if err != nil {
		return err
	}
	return l.store.Delete(ctx, key)
}
