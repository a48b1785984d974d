package commit

import (
	"context"

	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

// Join is the commit of uploads whose change depends on the rows that they meet.
type Join struct {
	Uploads []*draft.Upload
	// ReadVersion is the one that their writer worked from.
	ReadVersion   uint64
	DeleteMissing *string
	// Counts is for each plan to fill in.
	Counts *Counts
}

// Counts are the stored rows that a join changes.
type Counts struct {
	Inserted uint64 `json:"inserted,omitzero"`
	Updated  uint64 `json:"updated,omitzero"`
	Deleted  uint64 `json:"deleted,omitzero"`
}

// in returns the counts as a result of that mode has them.
func (c Counts) in(mode wire.Mode) wire.Counts {
	if !mode.Rule().Keyed {
		return wire.Counts{}
	}
	return wire.Counts{Inserted: &c.Inserted, Updated: &c.Updated, Deleted: &c.Deleted}
}

// Joiner returns the planner of a join, and a draft for the files that it writes.
type Joiner func(Join) (Planner, *draft.Draft, error)

func (r *request) runJoined(ctx context.Context) (*history.Snapshot, error) {
	join := Join{ReadVersion: r.read(), DeleteMissing: r.asked.DeleteMissing, Counts: &r.counts}
	for _, s := range r.uploads {
		join.Uploads = append(join.Uploads, &s.Upload)
	}
	plan, d, err := r.join(join)
	if err != nil {
		return nil, err
	}
	defer d.End()
	once := guard{
		check: r.check, addReceipts: r.addReceipts, creates: !r.mode.Rule().OnlyKnown,
		label: label{operation: string(r.mode), author: r.log.Author, message: r.asked.Message},
	}
	return r.log.apply(ctx, d, once, func(ctx context.Context, head *history.Snapshot) (*Change, error) {
		change, err := plan(ctx, head)
		if change == nil && err == nil {
			err = r.commitWithoutVersion(ctx, head)
		}
		return change, err
	})
}

// commitWithoutVersion ends uploads that change nothing in head, so that they cannot change a later version either.
func (r *request) commitWithoutVersion(ctx context.Context, head *history.Snapshot) error {
	r.receipts = make([]string, len(r.keys))
	return parallel.Requests(r.fates(), func(i int, f fate) error {
		f.Origin = head.Origin()
		record := folder.Encode(f)
		r.receipts[i] = string(record)
		earlier, err := r.log.createFate(ctx, r.keys[i], record)
		if earlier != nil {
			return errSettled
		}
		return err
	})
}
