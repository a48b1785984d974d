package upkeep

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	leasePath = folder.RecordsDir + "/upkeep" + folder.RecordSuffix
	// leaseRenewal is how often a holder renews its lease. GCS takes one write a second for a name.
	leaseRenewal = 2 * time.Second
	// A holder is dead if its lease is seen to stay the same for leaseSilence, or is leaseAbandoned old by any clock.
	leaseSilence   = 10 * time.Second
	leaseAbandoned = 5 * time.Minute
)

// errLeased means that another replica is at work on the dataset.
var errLeased = errors.New("another replica holds the lease")

// lease keeps replicas from doing one dataset's upkeep twice. Nothing else rests on it: two that both take over from a
// dead holder only waste work, as two compactions or cleanups may run at once.
type lease struct {
	Holder  string    `json:"holder"`
	Renewed time.Time `json:"renewed"`
}

// sighting is another replica's lease, and when this one first saw it so.
type sighting struct {
	lease
	at time.Time
}

// withLease runs work, whose context ends if the lease is lost, or else fails with errLeased.
func withLease(ctx context.Context, f *folder.Folder, last *sighting, work func(context.Context) error) error {
	holder := folder.NewID()
	if err := acquire(ctx, f, holder, last); err != nil {
		return err
	}
	held, end := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for parallel.Sleep(held, leaseRenewal) == nil {
			if errors.Is(renew(held, f, holder), errLeased) {
				end(errLeased)
			}
		}
	})
	err := parallel.Contain(func() error { return work(held) })
	end(nil)
	renewing.Wait()
	if errors.Is(context.Cause(held), errLeased) {
		return errLeased
	}
	f.BestEffort("release the lease of upkeep", release(ctx, f, holder))
	return err
}

func acquire(ctx context.Context, f *folder.Folder, holder string, last *sighting) error {
	other, err := readLease(ctx, f)
	if err != nil {
		return err
	}
	if other != nil {
		if other.Holder != last.Holder || !other.Renewed.Equal(last.Renewed) {
			*last = sighting{*other, f.Now()}
		}
		if f.Now().Sub(last.at) < leaseSilence && f.Now().Sub(other.Renewed) < leaseAbandoned {
			return errLeased
		}
		if err := f.Delete(ctx, leasePath); err != nil {
			return err
		}
	}
	ctx, cancel := uncancelled(ctx)
	defer cancel()
	outcome, err := f.Create(ctx, leasePath, folder.Encode(lease{holder, f.Now()}))
	if err == nil && outcome != folder.Created {
		return errLeased
	}
	return err
}

// renew does not bring back a lease that a drop has deleted.
func renew(ctx context.Context, f *folder.Folder, holder string) error {
	ctx, cancel := uncancelled(ctx)
	defer cancel()
	if err := checkHeld(ctx, f, holder); err != nil {
		return err
	}
	return f.Store.Put(ctx, f.Key(leasePath), folder.Encode(lease{holder, f.Now()}))
}

func release(ctx context.Context, f *folder.Folder, holder string) error {
	ctx, cancel := uncancelled(ctx)
	defer cancel()
	if errors.Is(checkHeld(ctx, f, holder), errLeased) {
		return nil
	}
	return f.Delete(ctx, leasePath)
}

// uncancelled gives a write of the lease a moment to finish. One that is cut off could land after the release.
func uncancelled(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), leaseSilence/2)
}

func checkHeld(ctx context.Context, f *folder.Folder, holder string) error {
	found, err := readLease(ctx, f)
	if err == nil && (found == nil || found.Holder != holder) {
		return errLeased
	}
	return err
}

// readLease takes a damaged lease for one that was abandoned.
func readLease(ctx context.Context, f *folder.Folder) (*lease, error) {
	found, err := folder.Read[lease](ctx, f.Store, f.Key(leasePath))
	if wire.ReasonOf(err) == wire.Corrupt {
		return &lease{}, nil
	}
	return found, err
}
