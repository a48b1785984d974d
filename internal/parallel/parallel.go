// Package parallel runs a call's work on several goroutines without letting a panic in one end the process.
package parallel

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Each calls work for 0 to n-1, on at most workers goroutines, and stops at the first error. With one worker or one
// item it stays on the caller's goroutine.
func Each(ctx context.Context, n, workers int, work func(ctx context.Context, i int) error) error {
	var next atomic.Int64
	drain := func(ctx context.Context) error {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := work(ctx, i); err != nil {
				return err
			}
		}
		return nil
	}
	if min(n, workers) <= 1 {
		return drain(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	for range min(n, workers) {
		group.Go(func() error { return Contain(func() error { return drain(ctx) }) })
	}
	return group.Wait()
}

// Contain returns a panic of work as an error.
func Contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}
