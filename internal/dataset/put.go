package dataset

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/lance-flight/lance-flight/commit"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/ingest"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

// CheckPut refuses what it can of a put from its command alone, without a request to the store.
func (c *Catalog) CheckPut(ctx context.Context, caller auth.Caller, command *wire.PutCommand) error {
	_, err := c.openForPut(ctx, caller, command)
	return err
}

func (c *Catalog) openForPut(ctx context.Context, caller auth.Caller, command *wire.PutCommand) (*Dataset, error) {
	level := LevelFor(command.Mode)
	if len(command.Bases) > 0 {
		level = auth.Admin
	}
	d, err := c.Open(caller, command.Dataset, level)
	if err != nil {
		return nil, err
	}
	for name, url := range command.Bases {
		if name == "" {
			return nil, wire.Errorf(wire.BadRequest, `a name in "bases" cannot be empty`)
		}
		if _, err := c.Externals.ResolveUnder(ctx, url, ""); wire.ReasonOf(err) == wire.BadBlob {
			return nil, wire.Errorf(wire.BadRequest, "base %q: %w", name, err)
		} else if err != nil {
			return nil, fmt.Errorf("base %q: %w", name, err)
		}
	}
	return d, nil
}

// Put stages a stream of rows, and commits them if the command says so. A batch is not used after the next is asked for.
func (c *Catalog) Put(ctx context.Context, caller auth.Caller, command *wire.PutCommand, batches array.RecordReader,
) (*wire.PutResult, error) {
	d, err := c.openForPut(ctx, caller, command)
	if err != nil {
		return nil, err
	}
	if batches.Schema() == nil || batches.Schema().NumFields() == 0 {
		return nil, wire.Errorf(wire.BadRequest, "the put to %q has no columns", d.Log.Name)
	}
	head, isRetry, err := d.beforePut(ctx, command, ingest.Fingerprint(batches.Schema()))
	if err != nil {
		return nil, err
	}
	account, closeAccount := c.accountOf(ctx, batches)
	defer closeAccount()
	files := d.Begin()
	defer files.End()
	put := ingest.Put{Destination: d.Destination(files, account), Command: command, Externals: c.Externals, Head: head}
	var upload *draft.Upload
	err = parallel.Contain(func() (err error) {
		if isRetry {
			upload, err = put.Skim(ctx, batches)
			return err
		}
		upload, err = put.Write(ctx, batches)
		if err != nil || !command.Mode.Rule().Keyed {
			return err
		}
		return d.CheckKeys(ctx, account, head, upload)
	})
	var endTurn func()
	if err == nil {
		endTurn, err = d.awaitTurn(ctx, command.Mode, command.Commit)
	}
	if err != nil {
		files.Discard(ctx)
		return nil, d.inPut(err)
	}
	defer endTurn()
	var result *wire.PutResult
	terms := commit.Terms{
		ReadVersion: command.ReadVersion, DeleteMissing: command.DeleteMissing, Note: command.Note, Join: d.Join,
	}
	switch {
	case isRetry && command.Commit:
		result, err = d.Log.Retry(ctx, upload, &terms)
	case isRetry:
		result, err = d.Log.Retry(ctx, upload, nil)
	case command.Commit:
		result, err = d.Log.Publish(ctx, files, upload, terms)
	default:
		result, err = d.Log.Stage(ctx, files, upload)
	}
	return result, d.finishingDrop(ctx, err)
}

func (d *Dataset) inPut(err error) error { return fmt.Errorf("put to %q: %w", d.Log.Name, err) }

// beforePut returns the latest version, if there is one, and whether the put's name is taken. Unless it is, a mode that
// does not suit the dataset is refused.
func (d *Dataset) beforePut(ctx context.Context, command *wire.PutCommand, sentSchema string,
) (head *history.Snapshot, isRetry bool, err error) {
	var headErr error
	err = d.Log.Store.Together(
		func() error {
			head, headErr = d.Log.History.Latest(ctx)
			return nil
		},
		func() (err error) {
			if command.Upload != "" {
				isRetry, err = d.Log.Lookup(ctx, command.Upload, sentSchema)
			}
			return err
		},
	)
	switch {
	case err != nil:
		return nil, false, err
	case wire.ReasonOf(headErr) == wire.DatasetNotFound && (isRetry || !command.Mode.Rule().OnlyKnown):
		return nil, isRetry, nil
	case headErr != nil, isRetry:
		return head, isRetry, headErr
	case !command.Mode.Rule().Exclusive:
		return head, false, head.Manifest.CheckWritable()
	}
	// The version just seen may be that of a twin of this put, which committed after the first look at the name.
	if command.Upload != "" {
		if isRetry, err = d.Log.Lookup(ctx, command.Upload, sentSchema); err != nil || isRetry {
			return head, isRetry, err
		}
	}
	return nil, false, wire.Errorf(wire.DatasetExists, "dataset %q exists already", d.Log.Name)
}

// accountOf prefers the account that holds the reader's own buffers: one call with two could wait for itself.
func (c *Catalog) accountOf(ctx context.Context, batches array.RecordReader) (account *budget.Account, done func()) {
	if reader, ok := batches.(interface{ Account() *budget.Account }); ok {
		return reader.Account(), func() {}
	}
	account = c.Budget.NewAccount(ctx)
	return account, account.Close
}

// PutBlob stages one blob, sent in pieces, for the rows of later puts to name.
func (c *Catalog) PutBlob(ctx context.Context, caller auth.Caller, command *wire.PutCommand, batches array.RecordReader,
) (*wire.PutBlobResult, error) {
	d, err := c.openForPut(ctx, caller, command)
	if err != nil {
		return nil, err
	}
	pieces, err := ingest.NewPieces(command, batches)
	if err != nil {
		return nil, d.inPut(err)
	}
	files := d.Begin()
	defer files.End()
	blob := draft.Blob{Name: command.Upload, Stem: files.NewStem()}
	object, err := c.Store.Create(ctx, files.Key(draft.BlobPath(blob.Stem)))
	if err != nil {
		return nil, err
	}
	defer object.Abort()
	digest := xxh3.New()
	if blob.Size, err = pieces.CopyTo(ctx, io.MultiWriter(object, digest)); err == nil {
		err = object.Close()
	}
	if err != nil {
		return nil, d.inPut(err)
	}
	blob.CRC32C = object.CRC32C()
	blob.Digest = fmt.Sprintf("%x", digest.Sum128().Bytes())
	return files.StageBlob(ctx, blob)
}
