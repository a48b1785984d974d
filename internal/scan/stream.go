package scan

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// A slab is large enough to be worth a decoder's set-up, or a remote store's round trip.
	smallSlabBytes = 2 << 20
	largeSlabBytes = 8 << 20
)

// Minter returns an exact URL, or "", for each blob that is not null and has no Err. It puts a fault of one blob in
// that blob's Err.
type Minter func(ctx context.Context, table *Table, blobs []Blob) ([]string, error)

// Options are how a plan is run, as against what it reads.
type Options struct {
	// Account, if set, pays for the read and outlives it. Reads that are open at once for one call must share an
	// account, or each could wait for what another holds.
	Account *budget.Account
	// Overlapped says that the caller sends each batch in the background, and asks for the next meanwhile. It
	// keeps no view of a batch that it has released.
	Overlapped bool
	// Mint is needed by a plan that wants URLs.
	Mint Minter
}

// Stream is a running read. It is not safe for concurrent use, but its records may be released from anywhere.
type Stream struct {
	*projection
	ctx         context.Context
	table       *Table
	plan        *ticket.Plan
	options     Options
	ownsAccount bool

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

// Schema returns the schema that Read would give.
func (t *Table) Schema(plan *ticket.Plan) (*arrow.Schema, error) {
	projection, err := t.project(plan)
	if err == nil && plan.Rows.Filter != nil {
		_, _, err = t.bindFilter(plan.Rows.Filter)
	}
	if err == nil && plan.Rows.Nearest != nil {
		_, err = t.bindSearch(plan.Rows.Nearest)
	}
	if err != nil {
		return nil, err
	}
	return projection.schema, nil
}

// Read starts to run a plan. The caller closes the stream.
func (t *Table) Read(ctx context.Context, plan *ticket.Plan, options Options) (*Stream, error) {
	projection, err := t.project(plan)
	if err != nil {
		return nil, err
	}
	ownsAccount := options.Account == nil
	if ownsAccount {
		options.Account = t.engine.Budget.NewAccount(ctx)
	}
	rows, err := t.rows(ctx, plan, options)
	if err != nil {
		return nil, err // the account has paid for nothing yet
	}
	unlisted := *plan
	unlisted.Rows.List = nil // The source has the rows, in less memory.
	s := t.newStream(ctx, &unlisted, projection, rows, options)
	s.ownsAccount = ownsAccount
	return s, nil
}

func (t *Table) newStream(ctx context.Context, plan *ticket.Plan, of *projection, rows rowSource, o Options) *Stream {
	s := &Stream{
		projection: of, ctx: ctx, table: t, plan: plan, options: o,
		cutter: cutter{projection: of, table: t, plan: plan}, failedPlace: -1,
	}
	slabBytes := max(t.engine.Store.Profile().SlabBytes, min(s.cutter.limit(), t.engine.Budget.Limit()/8))
	s.slabs = t.newSlabReader(o.Account, of.columns, rows, slabBytes)
	if of.blobColumns == nil {
		s.slabs.spread(1)
	}
	if o.Overlapped {
		s.slabs.recycle()
	}
	return s
}

// Schema returns the schema of every record.
func (s *Stream) Schema() *arrow.Schema { return s.schema }

// Each visits the records in turn. A visit that keeps its record retains it; the last release returns the payloads'
// memory to the pool and the budget.
func (s *Stream) Each(visit func(arrow.RecordBatch) error) error {
	for {
		record, err := s.next()
		if record == nil {
			return err
		}
		err = visit(record)
		record.Release()
		if err != nil {
			return err
		}
	}
}

// next returns the next record, or nil at the end.
func (s *Stream) next() (arrow.RecordBatch, error) {
	for {
		if s.reading != nil {
			if record, err := s.deliver(); record != nil || err != nil {
				return record, err
			}
			continue
		}
		if err := s.fill(); err != nil || s.cutter.exhausted() {
			return nil, err
		}
		if !s.readsPayloads {
			b, err := s.cutter.next()
			if err != nil {
				return nil, err
			}
			return s.record(b, nil)
		}
		groups, err := s.planWave()
		if err != nil {
			return nil, err
		}
		s.reading = s.table.engine.Scheduler.Submit(s.ctx, s.options.Account, groups, s.readOptions())
	}
}

// readOptions returns the plan's settings for the scheduler. A payload's chunks always come in order.
func (s *Stream) readOptions() blobstore.ReadOptions {
	bounded := func(setting *uint64, most uint64) int64 {
		if setting == nil {
			return 0
		}
		return int64(min(*setting, most))
	}
	const mostBytes = 1 << 50
	tuning := &s.plan.Tuning
	options := blobstore.ReadOptions{
		TargetRequest:  bounded(tuning.TargetRequestBytes, mostBytes),
		BufferBytes:    bounded(tuning.IOBufferSize, mostBytes),
		MaxConcurrency: int(bounded(tuning.MaxConcurrency, math.MaxInt32)),
		Unordered:      tuning.PreserveOrder != nil && !*tuning.PreserveOrder && s.plan.Payloads.ChunkBytes == 0,
		Overlapped:     s.options.Overlapped,
	}
	if tuning.MaxGapBytes != nil {
		options.MaxGap = new(bounded(tuning.MaxGapBytes, mostBytes))
	}
	return options
}

// fill gives the cutter rows to cut, if any are left.
func (s *Stream) fill() (err error) {
	if !s.cutter.exhausted() {
		return s.ctx.Err()
	}
	s.slab.release()
	if ahead := s.ahead; ahead != nil {
		<-ahead.done
		ahead.cancel()
		s.ahead = nil
		s.slab, err = ahead.slab, ahead.err
	} else {
		s.slab, err = s.slabs.next(s.ctx)
	}
	if err != nil || s.slab == nil {
		return err
	}
	if pool := s.table.engine.Budget; !s.slabs.exhausted() && pool.Used()+s.slabs.targetBytes < pool.Limit()/2 {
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

// planWave cuts as many batches as one submission may hold, so that the scheduler can merge reads across them.
func (s *Stream) planWave() (groups [][]blobstore.Extent, err error) {
	s.wave = s.wave[:0]
	for rows := 0; rows < maxBlobRows && !s.cutter.exhausted(); {
		b, err := s.cutter.next()
		if err != nil {
			return nil, err
		}
		s.wave = append(s.wave, b)
		groups = append(groups, b.extents())
		rows += b.rows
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
	return s.record(b, payloads)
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
	if s.ownsAccount {
		s.options.Account.Close()
	}
}

// Explain counts the payload reads that Read would make, and makes none of them.
func (t *Table) Explain(ctx context.Context, plan *ticket.Plan) (*wire.ExplainResult, error) {
	tallied := *t
	tallied.tally = &tally{examined: int64(len(ticket.Within(plan.Window, plan.Rows.List)))}
	s, err := tallied.Read(ctx, plan, Options{})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	result := &wire.ExplainResult{Version: t.Manifest.Version}
	objects := map[blobstore.Object]bool{}
	count := func(groups [][]blobstore.Extent) {
		for _, group := range groups {
			for _, extent := range group {
				objects[extent.Object] = true
			}
		}
		cost := t.engine.Scheduler.Explain(groups, s.readOptions())
		result.Requests += cost.Requests
		result.BytesRead += cost.BytesRead
		result.BytesReturned += cost.BytesReturned
	}
	for {
		if err := s.fill(); err != nil || s.cutter.exhausted() {
			result.Objects = int64(len(objects))
			result.Indexes = append([]string{}, tallied.tally.indexes...)
			result.RowsExamined = tallied.tally.examined
			return result, err
		}
		groups, err := s.planWave()
		if err != nil {
			return nil, err
		}
		count(groups)
		for _, b := range s.wave {
			result.Rows += int64(b.rows)
			s.explainDigests(b, count)
		}
	}
}
