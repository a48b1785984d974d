// Package ingest turns batches into durable fragments that no version refers to yet.
//
// A Put converts what a client sends and resolves its blobs to payloads. A Writer cuts rows into fragments, and places
// each payload in its data file or beside it. Compaction and merge feed the same Writer with rows that are stored already.
package ingest

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
)

// maxFinishing bounds the objects that are being synced or uploaded behind the writer, each of which may hold a buffer.
const maxFinishing = 8

// Destination is the dataset that files are written to.
type Destination struct {
	// Draft names the files, and is what removes them if the work fails.
	*draft.Draft
	// Format is the table's own file format, such as "2.1". Empty means the one that new tables get.
	Format string

	// Scheduler and Account read the payloads that are copied in.
	Scheduler *blobstore.Scheduler
	Account   *budget.Account
}

// Output is the files of one put or rewrite. They become durable in the background, while later ones are written.
type Output struct {
	Destination

	ctx       context.Context
	cancel    context.CancelCauseFunc
	finishing errgroup.Group
	files     []string // relative to the dataset
	blobBytes uint64   // a shared payload counts once, and a reference not at all
	open      map[*blobstore.Writer]bool
	// held is what the account is charged for rows that wait in the current data file's encoder.
	held int64
}

// NewOutput starts writing. Its work ends with ctx, and Close must be called.
func NewOutput(ctx context.Context, destination Destination) *Output {
	o := &Output{Destination: destination, open: map[*blobstore.Writer]bool{}}
	o.Format = cmp.Or(o.Format, lance.Format22)
	o.ctx, o.cancel = context.WithCancelCause(ctx)
	o.finishing.SetLimit(maxFinishing)
	return o
}

// Wait returns once the files of every closed Writer are durable.
func (o *Output) Wait() error { return o.explain(o.finishing.Wait()) }

// Close ends whatever is unfinished. Once it returns, no file appears that is not there already.
func (o *Output) Close() {
	o.cancel(nil)
	_ = o.finishing.Wait()
	for object := range o.open {
		object.Abort()
	}
	clear(o.open)
	o.releaseHeld()
}

func (o *Output) tryHold(bytes int64) bool {
	if bytes > o.held && !o.Account.TryAcquire(bytes-o.held) {
		return false
	}
	o.held = max(o.held, bytes)
	return true
}

func (o *Output) releaseHeld() {
	if o.held > 0 {
		o.Account.Release(o.held)
		o.held = 0
	}
}

// explain prefers the failure in the background to the cancellation that it caused.
func (o *Output) explain(err error) error {
	if err != nil && o.ctx.Err() != nil {
		return context.Cause(o.ctx)
	}
	return err
}

func (o *Output) inBackground(work func() error) {
	o.finishing.Go(func() error {
		err := parallel.Contain(work)
		if err != nil {
			o.cancel(err)
		}
		return err
	})
}

func (o *Output) create(path string) (*blobstore.Writer, error) {
	object, err := o.Store.Create(o.ctx, o.Key(path))
	if err != nil {
		return nil, err
	}
	o.files = append(o.files, path)
	o.open[object] = true
	return object, nil
}

func (o *Output) finish(object *blobstore.Writer) {
	delete(o.open, object)
	o.inBackground(object.Close)
}

func (o *Output) link(from, path string) {
	o.files = append(o.files, path)
	o.inBackground(func() error {
		return o.unreadable(blobstore.Object{Store: o.Store, Key: from}, o.Store.Copy(o.ctx, from, o.Key(path)))
	})
}
