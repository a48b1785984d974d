package dataset

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/storetest"
	"github.com/lance-flight/lance-flight/wire"
)

func TestADeleteThatACleanupInterruptsDoesNotForgetItsRows(t *testing.T) {
	store := blobstore.OpenMemory()
	rival := newReplica(t, store, nil)
	require.NoError(t, steps(putting("a", true, 1, 2, 3), deleting(1), (*replica).compact)(rival))

	// The second read of version 2's deletion file is the one that ranks the moved row.
	var deleter *replica
	reads := 0
	deleter = newReplica(t, store, func(_ context.Context, call storetest.Call, do func() error) error {
		if call.Op == storetest.Get && strings.Contains(call.Key, "/_deletions/") {
			if reads++; reads == 2 {
				require.NoError(t, steps(putting("b", true, 4), (*replica).cleanAll)(rival))
			}
		} else if reads == 1 {
			deleter.catalog.engine.Forget("d")
		}
		return do()
	})
	_, err := deleter.Delete(t.Context(), wire.DeleteRequest{At: wire.At{Version: new(uint64(2))}, Selector: wire.Selector{Indices: []uint64{0}}})
	require.Equal(t, wire.CommitConflict, wire.ReasonOf(err))
	require.Equal(t, []int64{2, 3, 4}, rival.requireSound())
}
