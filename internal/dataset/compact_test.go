package dataset

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/storetest"
	"github.com/lance-flight/lance-flight/wire"
)

func TestCompactionThatAlwaysLosesGivesUpAndLeavesNoFile(t *testing.T) {
	store := blobstore.OpenMemory()
	rival, rows := newWritingRig(t, store), randomRows(rand.New(rand.NewPCG(2, 2)), 0, 40)
	_, err := rival.put(rows, `"commit": true, "max_rows_per_file": 20`)
	require.NoError(t, err)
	before := dataKeys(t, store)

	loser := newWritingRig(t, storetest.Wrap(store, func(ctx context.Context, call storetest.Call, do func() error) error {
		if call.Op == storetest.Put && strings.Contains(call.Key, "/checksums/") {
			var request wire.DeleteRequest
			if err := wire.Decode(fmt.Appendf(nil, `{"filter": "id = %d"}`, rows[0].id), &request); err != nil {
				return err
			}
			if _, err := rival.Delete(ctx, request); err != nil {
				return err
			}
			rows = rows[1:]
		}
		return do()
	}))
	_, err = loser.Compact(t.Context(), wire.CompactRequest{})
	require.Equal(t, wire.CommitConflict, wire.ReasonOf(err))
	require.Len(t, rows, 40-8, "a row goes in each round")
	require.Equal(t, before, dataKeys(t, store))
	rival.requireRows(rows)
}

func TestRowsAppendedDuringACompactionStayLast(t *testing.T) {
	store := blobstore.OpenMemory()
	appender, rows := newWritingRig(t, store), randomRows(rand.New(rand.NewPCG(2, 2)), 0, 50)
	_, err := appender.put(rows[:40], `"commit": true, "max_rows_per_file": 20`)
	require.NoError(t, err)

	appendOnce := sync.OnceValue(func() error {
		_, err := appender.put(rows[40:], `"commit": true`)
		return err
	})
	hook := func(_ context.Context, call storetest.Call, do func() error) error {
		if call.Op == storetest.Put && strings.Contains(call.Key, "/checksums/") {
			return errors.Join(appendOnce(), do())
		}
		return do()
	}
	result, err := newWritingRig(t, storetest.Wrap(store, hook)).Compact(t.Context(), wire.CompactRequest{})
	require.NoError(t, err)
	require.Equal(t, wire.CompactResult{Version: 3, FragmentsRemoved: 2, FragmentsAdded: 1}, *result)
	appender.requireRows(rows)
}
