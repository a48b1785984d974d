package commit

import (
	"context"
	"slices"
	"time"

	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

// proposal is a change that waits for a version.
type proposal struct {
	// check says whether the change may follow head, which is nil if there is no manifest. It may be called again with
	// another head, never at once.
	check func(ctx context.Context, head *Snapshot) error
	// apply makes the change, after check has passed for the builder's head. If it fails, it has changed nothing.
	apply func(*builder) error
	// shares is set if the change may share its version with others that do; leads, if none may come before it there.
	shares, leads bool
	// keys are those of the uploads that it commits.
	keys []string

	left func() error
	done chan struct{}
	made *Snapshot
	err  error
}

func (p *proposal) end(made *Snapshot, err error) {
	select {
	case <-p.done:
	default:
		p.made, p.err = made, err
		close(p.done)
	}
}

// queue holds a dataset's proposals while one goroutine publishes them. The registry's lock guards it.
type queue struct {
	waiting []*proposal
	attempt *attempt
}

// propose returns the version that holds a change. After any error but OUTCOME_UNKNOWN, no version does or will. A
// caller that leaves is dropped between attempts, never during one.
func (l *Log) propose(ctx context.Context, p *proposal) (*Snapshot, error) {
	p.left, p.done = ctx.Err, make(chan struct{})
	r := l.registry
	r.mu.Lock()
	q := r.queues[l.name]
	if q == nil {
		q = &queue{}
		r.queues[l.name] = q
		go l.drain(context.WithoutCancel(ctx), q)
	}
	q.waiting = append(q.waiting, p)
	r.mu.Unlock()
	select {
	case <-p.done:
	case <-ctx.Done():
		r.mu.Lock()
		if i := slices.Index(q.waiting, p); i >= 0 {
			q.waiting = slices.Delete(q.waiting, i, i+1)
			p.end(nil, ctx.Err())
		}
		r.mu.Unlock()
		<-p.done
	}
	return p.made, p.err
}

func (l *Log) drain(ctx context.Context, q *queue) {
	r := l.registry
	var pending []*proposal
	for {
		r.mu.Lock()
		idle := len(pending)+len(q.waiting) == 0
		if idle {
			delete(r.queues, l.name)
		}
		r.mu.Unlock()
		if idle {
			return
		}
		if head := l.lastSeen(); head != nil {
			time.Sleep(head.run.untilTurn())
		}
		r.mu.Lock()
		pending, q.waiting = append(pending, q.waiting...), nil
		r.mu.Unlock()
		err := parallel.Contain(func() error {
			pending = l.round(ctx, q, slices.Clone(pending))
			return nil
		})
		if err != nil {
			endAll(pending, nil, wire.Errorf(wire.OutcomeUnknown, "a commit to %q broke off: %w", l.name, err))
			pending = nil
		}
	}
}

// round makes one attempt at a version, and returns the proposals that need another.
func (l *Log) round(ctx context.Context, q *queue, pending []*proposal) []*proposal {
	ctx, cancel := detach(ctx)
	defer cancel()
	started := time.Now()
	pending = slices.DeleteFunc(pending, func(p *proposal) bool {
		err := p.left()
		if err != nil {
			p.end(nil, err)
		}
		return err != nil
	})
	if len(pending) == 0 {
		return nil
	}
	head, refusals, err := l.vet(ctx, pending)
	if err != nil {
		endAll(pending, nil, err)
		return nil
	}
	b := l.newBuilder(head)
	group, later := gather(b, pending, refusals)
	if len(group) == 0 {
		return later
	}
	made, err := l.publish(ctx, q, b)
	if made == nil && err == nil {
		l.registry.metrics.lostRaces.Inc()
		l.registry.rivalry.note(l.name)
		return append(group, later...)
	}
	if made != nil {
		l.registry.metrics.commits.WithLabelValues(b.transaction.Operation.String()).Inc()
		l.registry.metrics.groupSize.Observe(float64(len(group)))
		l.registry.mu.Lock()
		backlog := len(later)+len(q.waiting) > 0
		l.registry.mu.Unlock()
		made.run.took(time.Since(started), backlog, l.registry.rivalry.recent(l.name))
	}
	endAll(group, made, err)
	return later
}

func endAll(proposals []*proposal, made *Snapshot, err error) {
	for _, p := range proposals {
		p.end(made, err)
	}
}

// vet reads the newest snapshot and checks each proposal against it. Where a request takes long, it bets that nobody
// else has committed, and does both at once.
func (l *Log) vet(ctx context.Context, pending []*proposal) (head *Snapshot, refusals []error, err error) {
	refusals = make([]error, len(pending))
	checkAll := func(head *Snapshot) error {
		return forEach(pending, func(i int, p *proposal) error {
			if refusals[i] = p.check(ctx, head); refusals[i] == nil && head != nil {
				refusals[i] = head.Manifest.CheckWritable()
			}
			return nil
		})
	}
	guess := l.lastSeen()
	bets := guess != nil && l.store.IsRemote() && !l.registry.rivalry.recent(l.name)
	err = l.together(
		func() error {
			l.shrug("copy receipts", l.adoptReceipts(ctx, guess))
			return nil
		},
		func() error {
			if guess != nil {
				l.shrug("look for Lance's writers", l.watchForLance(ctx, guess.run))
			}
			return nil
		},
		func() error {
			if bets {
				return checkAll(guess)
			}
			return nil
		},
		func() (err error) {
			head, err = l.head(ctx)
			return err
		},
	)
	if err == nil && (!bets || !head.is(guess)) {
		err = checkAll(head)
	}
	return head, refusals, err
}

// gather applies the proposals that can share a version, ends those that are refused, and leaves the rest for later.
func gather(b *builder, pending []*proposal, refusals []error) (group, later []*proposal) {
	taken := map[string]bool{}
	for i, p := range pending {
		err := refusals[i]
		switch {
		case err != nil:
		case len(group) > 0 && (!group[0].shares || !p.shares || p.leads ||
			slices.ContainsFunc(p.keys, func(key string) bool { return taken[key] })):
			later = append(later, p)
			continue
		default:
			err = p.apply(b)
		}
		if err != nil {
			p.end(nil, err)
			continue
		}
		group = append(group, p)
		for _, key := range p.keys {
			taken[key] = true
		}
	}
	return group, later
}

func isUnknown(err error) bool { return wire.ReasonOf(err) == wire.OutcomeUnknown }
