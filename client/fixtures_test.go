package client_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/internal/server"
	"github.com/lance-flight/lance-flight/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const kib = 1 << 10

func serve(t *testing.T, config server.Config) *server.Server {
	running, err := server.Start(context.Background(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, running.Shutdown(context.Background())) })
	return running
}

func connect(t *testing.T, address string, config client.Config) *client.Client {
	c, err := client.Connect("grpc://"+address, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func newDataset(t *testing.T) *client.Dataset {
	return connect(t, serve(t, server.Config{}).FlightAddr(), client.Config{}).Dataset("pets")
}

// oversized is more than a small client can receive in a message.
const oversized = 1300 * kib

// small treats a row of more than 128 KiB as too heavy.
func small(c *client.Client) *client.Client {
	c.Shrink(32*kib, 128*kib, oversized-1)
	return c
}

func noise(size, seed int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

func noises(count, size int) [][]byte {
	payloads := make([][]byte, count)
	for i := range payloads {
		payloads[i] = noise(size, i)
	}
	return payloads
}

var petSchema = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, client.BlobField("image")}, nil)

// checked fails the test if the client keeps a reference to the caller's memory.
func checked(t *testing.T) memory.Allocator {
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	t.Cleanup(func() { mem.AssertSize(t, 0) })
	return mem
}

func blobBatch(t *testing.T, firstID int, blobs ...*client.Blob) arrow.RecordBatch {
	builder := array.NewRecordBuilder(checked(t), petSchema)
	defer builder.Release()
	for i, blob := range blobs {
		builder.Field(0).(*array.Int64Builder).Append(int64(firstID + i))
		if images := client.BlobBuilderOf(builder.Field(1)); blob == nil {
			images.AppendNull()
		} else {
			images.Append(*blob)
		}
	}
	batch := builder.NewRecordBatch()
	t.Cleanup(batch.Release)
	return batch
}

// pets has a null for each nil payload.
func pets(t *testing.T, firstID int, payloads ...[]byte) client.Source {
	blobs := make([]*client.Blob, len(payloads))
	for i, payload := range payloads {
		if payload != nil {
			blobs[i] = &client.Blob{Data: payload}
		}
	}
	return client.FromBatches(blobBatch(t, firstID, blobs...))
}

func put(t *testing.T, dataset *client.Dataset, source client.Source) *wire.PutResult {
	t.Helper()
	result, err := dataset.Put(t.Context(), source, client.PutOptions{})
	require.NoError(t, err)
	return result
}

func payloadsOf(t *testing.T, dataset *client.Dataset, column string, options client.ReadOptions) [][]byte {
	t.Helper()
	var payloads [][]byte
	for payload, err := range dataset.ReadBlobs(t.Context(), column, options) {
		require.NoError(t, err)
		require.EqualValues(t, len(payloads), payload.Index)
		payloads = append(payloads, payload.Data)
	}
	return payloads
}

// requirePayloads tells null from empty, and keeps megabytes out of a failure's message.
func requirePayloads(t *testing.T, want, got [][]byte) {
	t.Helper()
	require.Equal(t, len(want), len(got), "rows")
	for i := range want {
		require.True(t, bytes.Equal(want[i], got[i]) && (want[i] == nil) == (got[i] == nil), "row %d: %d bytes for %d", i, len(got[i]), len(want[i]))
	}
}

func idsOf(t *testing.T, dataset *client.Dataset, options client.ScanOptions) []int64 {
	t.Helper()
	ids := []int64{}
	for batch, err := range dataset.Scan(t.Context(), options) {
		require.NoError(t, err)
		ids = append(ids, batch.Column(0).(*array.Int64).Int64Values()...)
	}
	return ids
}

func requireReason(t *testing.T, reason wire.Reason, err error) {
	t.Helper()
	require.Equal(t, reason, wire.ReasonOf(err), "%v", err)
}

// traffic is a piece of a connection's bytes, with how many went the same way before it.
type traffic struct {
	toServer bool
	before   int
	data     []byte
}

// proxy passes TCP on, and breaks a connection in place of passing what its rule picks.
type proxy struct {
	address  string
	rule     atomic.Pointer[func(traffic) bool]
	breaks   atomic.Int64
	received atomic.Int64
}

func newProxy(t *testing.T, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{address: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			running.Go(func() { p.pass(near, far, true) })
			running.Go(func() { p.pass(far, near, false) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return p
}

func (p *proxy) pass(from io.ReadCloser, to io.WriteCloser, toServer bool) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 16*kib)
	for passed := 0; ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if rule := p.rule.Load(); rule != nil && (*rule)(traffic{toServer, passed, buffer[:n]}) {
			p.breaks.Add(1)
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
		if passed += n; !toServer {
			p.received.Add(int64(n))
		}
	}
}

// breakOn sets the rule for the next few breaks.
func (p *proxy) breakOn(times int64, rule func(traffic) bool) {
	until := p.breaks.Load() + times
	p.rule.Store(new(func(t traffic) bool { return p.breaks.Load() < until && rule(t) }))
}

func afterReceiving(size int) func(traffic) bool {
	return func(t traffic) bool { return !t.toServer && t.before > size }
}

func afterSending(size int) func(traffic) bool {
	return func(t traffic) bool { return t.toServer && t.before > size }
}

func replyWith(text string) func(traffic) bool {
	return func(t traffic) bool { return !t.toServer && bytes.Contains(t.data, []byte(text)) }
}

// flaky returns one dataset through a proxy, and the same one directly.
func flaky(t *testing.T) (p *proxy, through, direct *client.Dataset) {
	address := serve(t, server.Config{}).FlightAddr()
	p = newProxy(t, address)
	return p, small(connect(t, p.address, client.Config{})).Dataset("pets"), connect(t, address, client.Config{}).Dataset("pets")
}
