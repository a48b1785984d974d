package server

import (
	"math"
	"net"
	"net/http"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAServerLeavesNothingRunning(t *testing.T) {
	s, err := Start(t.Context(), Config{Root: t.TempDir()})
	require.NoError(t, err)
	response, err := http.Get(s.PublicURL() + "/healthz")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)

	require.NoError(t, s.Shutdown(t.Context()))
	require.Empty(t, s.Failed())
	_, err = net.Dial("tcp", s.FlightAddr())
	require.Error(t, err)
}

func TestAFailedStartUndoesWhatItDid(t *testing.T) {
	_, err := Start(t.Context(), Config{AllowOrigins: []string{"not an origin"}})
	require.ErrorContains(t, err, "--allow-origin")
}

func TestTheLowestControlGroupLimitCounts(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		math.MaxInt64: {"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"},
		100:           {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "100\n"},
		200:           {"proc/self/cgroup": "0::/pod/box\n", "sys/fs/cgroup/pod/memory.max": "200\n", "sys/fs/cgroup/pod/box/memory.max": "900\n"},
		300:           {"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/abc\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "300\n"},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		require.Equal(t, want, cgroupMemory(root))
	}
}
