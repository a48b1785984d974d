package scan

import (
	"context"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// A slab is large enough to be worth a decoder's set-up, or a remote store's round trip.
	localSlabBytes  = 2 << 20
	remoteSlabBytes = 8 << 20
)

// Minter returns an exact URL, or "", for each blob that is not null and has no Err. It puts a fault of one blob in that
// blob's Err.
type Minter func(ctx context.Context, table *Table, blobs []Blob) ([]string, error)

// Stream is a running read. It is not safe for concurrent use, but its records may be released from anywhere.
type Stream struct {
	*projection
	ctx     context.Context
	table   *Table
	ticket  *ticket.Ticket
	mint    Minter
	account *blobstore.Account
	// closeAccount does nothing if the ticket brought the account.
	closeAccount func()

	slabs  *slabReader
	slab   *slab
	ahead  *slabAhead
	cutter cutter

	// wave is the batches that reading delivers.
	wave    []*batch
	reading *blobstore.Reading
	// failedPlace is the row whose remaining chunks are dropped, or -1.
	failedPlace int64
}

// slabAhead is the next slab, being decoded while this one is sent.
type slabAhead struct {
	cancel context.CancelFunc
	done   chan struct{}
	slab   *slab
	err    error
}

// Schema returns the schema that reading the ticket would give.
func (t *Table) Schema(read *ticket.Ticket) (*arrow.Schema, error) {
	projection, err := t.project(read)
	if err == nil && read.Filter != nil {
		_, err = t.bindFilter(*read.Filter)
	}
	if err != nil {
		return nil, err
	}
	return projection.schema, nil
}

// Read starts a read, which the caller must close. mint is needed for "blobs": "urls".
func (t *Table) Read(ctx context.Context, read *ticket.Ticket, mint Minter) (*Stream, error) {
	projection, err := t.project(read)
	if err != nil {
		return nil, err
	}
	account, closeAccount := read.Account, func() {}
	if account == nil {
		account = t.engine.Budget.NewAccount()
		closeAccount = account.Close
	}
	rows, err := t.newCursor(ctx, account, &read.ReadRequest)
	if err != nil {
		closeAccount()
		return nil, err
	}
	s := &Stream{
		projection: projection, ctx: ctx, table: t, ticket: read, mint: mint, account: account, closeAccount: closeAccount,
		cutter: newCutter(t, read, projection.columns), failedPlace: -1,
	}
	slabBytes := int64(localSlabBytes)
	if t.engine.Store.IsRemote() {
		slabBytes = remoteSlabBytes
	}
	s.slabs = t.newSlabReader(account, projection.columns, rows, max(slabBytes, min(s.cutter.limit(), t.engine.Budget.Limit()/8)))
	return s, nil
}

// Schema returns the schema of every record.
func (s *Stream) Schema() *arrow.Schema { return s.schema }

// Next returns the next record, or io.EOF. Releasing a record returns its payloads' memory to the pool and the budget.
func (s *Stream) Next() (arrow.RecordBatch, error) {
	for {
		if s.reading != nil {
			if record, err := s.deliver(); record != nil || err != nil {
				return record, err
			}
			continue
		}
		if err := s.fill(); err != nil {
			return nil, err
		}
		if !s.readsPayloads() {
			return s.nextWithoutPayloads()
		}
		groups, err := s.planWave()
		if err != nil {
			return nil, err
		}
		s.reading = s.table.engine.Scheduler.Submit(s.ctx, s.account, groups, s.ticket.ReadOptions())
	}
}

func (s *Stream) readsPayloads() bool {
	return s.cutter.blobColumns != nil && s.ticket.Blobs != wire.BlobURLs
}

// fill gives the cutter rows to cut, or returns io.EOF.
func (s *Stream) fill() (err error) {
	if !s.cutter.exhausted() {
		return s.ctx.Err()
	}
	s.slab.release()
	if ahead := s.ahead; ahead != nil {
		<-ahead.done
		ahead.cancel()
		s.slab, err, s.ahead = ahead.slab, ahead.err, nil
	} else {
		s.slab, err = s.slabs.next(s.ctx)
	}
	switch budget := s.table.engine.Budget; {
	case err != nil:
		return err
	case s.slab == nil:
		return io.EOF
	case !s.slabs.exhausted() && budget.Used()+s.slabs.targetBytes < budget.Limit()/2:
		s.decodeAhead()
	}
	s.cutter.runs = s.slab.runs
	return nil
}

func (s *Stream) decodeAhead() {
	ctx, cancel := context.WithCancel(s.ctx)
	ahead := &slabAhead{cancel: cancel, done: make(chan struct{})}
	s.ahead = ahead
	go func() {
		defer close(ahead.done)
		ahead.err = parallel.Contain(func() (err error) {
			ahead.slab, err = s.slabs.next(ctx)
			return err
		})
	}()
}

func (s *Stream) nextWithoutPayloads() (arrow.RecordBatch, error) {
	b, err := s.cutter.next()
	if err != nil {
		return nil, err
	}
	builder := recordBuilder{Stream: s, batch: b}
	for field, blobs := range b.blobs {
		urls, err := s.mint(s.ctx, s.table, blobs)
		if err != nil {
			return nil, err
		}
		for i := range blobs {
			if blobs[i].Err == nil {
				continue
			}
			if err := s.tolerate(field, &blobs[i]); err != nil {
				return nil, err
			}
		}
		builder.urls = append(builder.urls, urls)
	}
	return builder.record()
}

// planWave cuts as many batches as one submission may hold, so that the scheduler can merge reads across them.
func (s *Stream) planWave() (groups [][]blobstore.Extent, err error) {
	s.wave = s.wave[:0]
	for rows := 0; rows < maxBlobRows && !s.cutter.exhausted(); {
		b, err := s.cutter.next()
		if err != nil {
			return nil, err
		}
		s.wave, groups, rows = append(s.wave, b), append(groups, b.extents()), rows+b.rows
	}
	return groups, nil
}

// deliver returns neither record nor error when there is nothing to send this time.
func (s *Stream) deliver() (arrow.RecordBatch, error) {
	delivery, err := s.reading.Next()
	if errors.Is(err, io.EOF) {
		s.reading.Close()
		s.reading = nil
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	payloads := memory.NewBufferWithAllocator(delivery.Buffer.Bytes(), pooled{buffer: delivery.Buffer})
	defer payloads.Release()
	b := s.wave[delivery.Group]
	if err := s.dropFailed(b, delivery); err != nil || b.rows == 0 {
		return nil, err
	}
	builder := recordBuilder{Stream: s, batch: b, payloads: payloads}
	return builder.record()
}

// Close stops the read and returns all the budget that it holds, also for records that were never released.
func (s *Stream) Close() {
	if s.reading != nil {
		s.reading.Close()
		s.reading = nil
	}
	if s.ahead != nil {
		s.ahead.cancel()
		<-s.ahead.done
		s.ahead.slab.release()
		s.ahead = nil
	}
	s.slab.release()
	s.closeAccount()
}

// Explain plans a ticket's payload reads as Read would, and makes none of them.
func (t *Table) Explain(ctx context.Context, read *ticket.Ticket) (*wire.ExplainResult, error) {
	s, err := t.Read(ctx, read, nil)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	result := &wire.ExplainResult{Version: t.Manifest.Version}
	objects := map[blobstore.Object]bool{}
	for {
		if err := s.fill(); errors.Is(err, io.EOF) {
			result.Objects = int64(len(objects))
			return result, nil
		} else if err != nil {
			return nil, err
		}
		groups, err := s.planWave()
		if err != nil {
			return nil, err
		}
		for i, group := range groups {
			if result.Rows += int64(s.wave[i].rows); !s.readsPayloads() {
				groups[i], group = nil, nil
			}
			for _, extent := range group {
				objects[extent.Object] = true
			}
		}
		plan := t.engine.Scheduler.Explain(groups, read.ReadOptions())
		result.Requests += plan.Requests
		result.BytesRead += plan.BytesRead
		result.BytesReturned += plan.BytesReturned
	}
}
