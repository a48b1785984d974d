package commit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// actionKeys starts the keys of named actions. Their fates lie in a folder of their own, because they expire.
	actionKeys = "requests/"
	// dropsDir, at the top of the root, holds the fates of named drops.
	dropsDir = folder.RecordsDir + "/drops"
)

// Action is a request that takes effect at most once under its name. The zero value has no name.
type Action struct {
	wire.Named
	wire.Note
	// Operation names the change in the history, if Lance's operation for it does not.
	Operation string
	// Body is the whole request, by which a resend is told from another use of the name.
	Body any
	// Result points to what the planner fills in, if anything. A replay fills it in as it was the first time.
	Result any
	// Drops is set if the action's fate must outlive the dataset.
	Drops bool
	// Upkeep is set if nobody asked for the change, and it leaves the rows and their order as they are.
	Upkeep bool
}

// Check refuses a name or a message that is too long.
func (a Action) Check() error { return cmp.Or(a.Named.Check(), a.CheckMessage()) }

func (a Action) key() string { return actionKeys + folder.Digest(a.Request) }

func (a Action) fingerprint() string {
	return folder.Digest(fmt.Sprintf("%T %s", a.Body, folder.JSON(a.Body)))
}

func (a Action) fate(state string) fate {
	return fate{State: state, Request: a.fingerprint(), Result: string(folder.JSON(a.Result))}
}

// replay fills in the result that a fate holds, unless it is that of another request.
func (a Action) replay(f *fate) error {
	if f.Request != a.fingerprint() {
		return wire.Errorf(wire.BadRequest, `"request" is %q, the name of an earlier request that differs from this one`, a.Request)
	}
	if a.Result == nil {
		return nil
	}
	return json.Unmarshal([]byte(f.Result), a.Result)
}

// replayed ends an attempt at an action that has taken effect already.
type replayed struct{ version uint64 }

func (replayed) Error() string { return "the request was carried out before" }

// checkFirst fails with replayed if a version up to head holds the action, or if it found nothing to do.
func (l *Log) checkFirst(ctx context.Context, a Action, head *history.Snapshot) error {
	if a.Request == "" {
		return nil
	}
	fates, err := l.fatesAt(ctx, head, []string{a.key()})
	if err != nil || fates[0] == nil {
		return err
	}
	return cmp.Or[error](a.replay(fates[0]), replayed{fates[0].Version})
}

// recordNoChange makes sure that an action that found nothing to do in head does nothing when it is sent again.
func (l *Log) recordNoChange(ctx context.Context, a Action, head *history.Snapshot) error {
	if a.Request == "" {
		return nil
	}
	f := a.fate(committed)
	f.Origin = head.Origin()
	earlier, err := l.createFate(ctx, a.key(), folder.Encode(f))
	if err != nil || earlier == nil {
		return err
	}
	return cmp.Or[error](a.replay(earlier), replayed{earlier.Version})
}

// Once runs an action that makes no version, and reports whether it is a replay. plan fixes its result, and do brings
// that about. A resend of an action that was interrupted calls do again, with the first result, and is told so.
func (l *Log) Once(ctx context.Context, a Action, plan func() error, do func(resumed bool) error) (bool, error) {
	if err := a.Check(); err != nil {
		return false, err
	}
	if a.Request == "" {
		if err := plan(); err != nil {
			return false, err
		}
		return false, do(false)
	}
	key := l.fateKey(a.key())
	if a.Drops {
		key = dropsDir + "/" + folder.Digest(l.Key(a.Request)) + folder.RecordSuffix
	}
	earlier, err := l.recordPlan(ctx, a, key, plan)
	if err != nil || earlier.is(committed) {
		return true, err
	}
	if err := do(earlier != nil); err != nil {
		return false, err
	}
	// The plan is enough for a resend to come to the same result.
	l.BestEffort("record a request", l.Store.Put(context.WithoutCancel(ctx), key, folder.Encode(a.fate(committed))))
	return earlier != nil, nil
}

// recordPlan plans the action and records that at key, or else returns the fate of an earlier call.
func (l *Log) recordPlan(ctx context.Context, a Action, key string, plan func() error) (*fate, error) {
	for {
		earlier, err := folder.Read[fate](ctx, l.Store, key)
		if err != nil {
			return nil, err
		}
		if earlier != nil {
			return earlier, a.replay(earlier)
		}
		if err := plan(); err != nil {
			return nil, err
		}
		if err := l.Store.PutIfAbsent(ctx, key, folder.Encode(a.fate(planned))); !errors.Is(err, blobstore.ErrExists) {
			return nil, folder.IgnoreDiskFull(err)
		}
	}
}
