package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/fair"
	"github.com/lance-flight/lance-flight/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// faultyRead gives batches of one row, then ends as it is told to.
type faultyRead struct {
	rowBytes, rows int
	end            error
}

func (f *faultyRead) Schema() *arrow.Schema {
	metadata := arrow.MetadataFrom(map[string]string{wire.VersionKey: "3"})
	return arrow.NewSchema([]arrow.Field{{Name: "data", Type: arrow.BinaryTypes.Binary}}, &metadata)
}

func (f *faultyRead) Each(visit func(arrow.RecordBatch) error) error {
	for range f.rows {
		builder := array.NewRecordBuilder(memory.DefaultAllocator, f.Schema())
		builder.Field(0).(*array.BinaryBuilder).Append(make([]byte, f.rowBytes))
		if err := visit(builder.NewRecordBatch()); err != nil {
			return err
		}
	}
	return f.end
}

// serving runs the real handler with one more route, POST /v1/test.
func serving(t *testing.T, config Config, serve func(*handler, *exchange) error) *httptest.Server {
	t.Helper()
	built, err := New(config)
	require.NoError(t, err)
	h := built.(*handler)
	bound := func(x *exchange) error { return serve(h, x) }
	h.routes = append(h.routes, route{"test", "/v1/test", http.MethodPost, tokenHolders, bound})
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func post(t *testing.T, server *httptest.Server, body io.Reader) (status int, answer []byte, readErr error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/v1/test", body)
	require.NoError(t, err)
	request.Header.Set("Content-Type", jsonType)
	response, err := server.Client().Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, readErr = io.ReadAll(response.Body)
	return response.StatusCode, answer, readErr
}

// dial sends the start of a request and then neither reads nor writes.
func dial(t *testing.T, server *httptest.Server, rest string) {
	t.Helper()
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	_, err = fmt.Fprint(connection, "POST /v1/test HTTP/1.1\r\nHost: localhost\r\n",
		"Content-Type: application/json\r\n", rest)
	require.NoError(t, err)
}

var parsers = map[string]func([]byte) error{
	jsonType: func(body []byte) error { return json.Unmarshal(body, new(any)) },
	arrowType: func(body []byte) error {
		reader, err := ipc.NewReader(bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer reader.Release()
		for reader.Next() {
		}
		return reader.Err()
	},
}

func TestAFailedReadNeverLooksComplete(t *testing.T) {
	damaged := wire.Errorf(wire.Corrupt, "page 3: %w", io.EOF)
	for contentType, parse := range parsers {
		answer := func(read faultyRead) (int, []byte, error) {
			return post(t, serving(t, Config{}, func(_ *handler, x *exchange) error {
				return sendRows(x, &read, contentType, nil)
			}), nil)
		}
		for _, rows := range []int{0, 3} {
			status, body, err := answer(faultyRead{heldBackBytes, rows, nil})
			require.NoError(t, err)
			require.Equal(t, http.StatusOK, status)
			require.NoError(t, parse(body))
		}

		status, body, err := answer(faultyRead{10, 3, damaged})
		require.NoError(t, err)
		require.Equal(t, http.StatusInternalServerError, status)
		require.JSONEq(t, `{"reason": "CORRUPT", "message": "page 3: EOF"}`, string(body))

		_, body, err = answer(faultyRead{heldBackBytes, 3, damaged})
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.Error(t, parse(body), contentType)
		require.Contains(t, string(body[len(body)-100:]), "CORRUPT: page 3")
	}
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	ended := make(chan error, 1)
	dial(t, serving(t, Config{StallTimeout: 50 * time.Millisecond}, func(_ *handler, x *exchange) error {
		err := sendRows(x, &faultyRead{1 << 20, 1 << 20, nil}, arrowType, nil)
		ended <- err
		return err
	}), "\r\n")
	require.ErrorIs(t, <-ended, errClientGone)
}

func TestAClientThatStopsSendingIsDropped(t *testing.T) {
	ended := make(chan error, 1)
	dial(t, serving(t, Config{StallTimeout: 50 * time.Millisecond}, func(_ *handler, x *exchange) error {
		_, err := x.readBody()
		ended <- err
		return err
	}), "Content-Length: 9\r\n\r\n{")
	require.ErrorContains(t, <-ended, "stalled")
}

func TestLargeBodiesArriveWholeAndReturnTheirShare(t *testing.T) {
	const smallBodyBytes = budget.SmallRequestBytes
	server := serving(t, Config{Requests: budget.NewRequests(1<<20, nil)}, func(h *handler, x *exchange) error {
		body, err := x.readBody()
		if err != nil {
			return err
		}
		return x.sendJSON(http.StatusOK, len(body))
	})
	for _, size := range []int{0, smallBodyBytes, smallBodyBytes + 1, 3 * smallBodyBytes} {
		text := strings.Repeat("x", size)
		for _, body := range []io.Reader{strings.NewReader(text), io.MultiReader(strings.NewReader(text))} {
			_, answer, err := post(t, server, body)
			require.NoError(t, err)
			require.Equal(t, fmt.Sprintln(size), string(answer))
		}
	}
}

func TestABodyIsPaidForWhileItIsServed(t *testing.T) {
	requests, paid := budget.NewRequests(1<<30, nil), make(chan int64, 1)
	server := serving(t, Config{Requests: requests}, func(_ *handler, x *exchange) error {
		_, err := x.readBody()
		paid <- requests.Used()
		return err
	})
	for _, size := range []int{budget.SmallRequestBytes / 2, 2 * budget.SmallRequestBytes} {
		_, _, err := post(t, server, bytes.NewReader(make([]byte, size)))
		require.NoError(t, err)
		require.Greater(t, <-paid, int64(size))
		require.Zero(t, requests.Used())
	}
}

func TestAFullServerIsBusyButHealthy(t *testing.T) {
	built, err := New(Config{})
	require.NoError(t, err)
	for range wire.MaxConcurrentCalls {
		require.True(t, built.(*handler).running.TryAcquire(fair.WithCaller(t.Context(), fair.Token(""))))
	}
	for path, status := range map[string]int{"/v1/datasets": http.StatusServiceUnavailable, "/healthz": http.StatusOK} {
		answer := httptest.NewRecorder()
		built.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost"+path, nil))
		require.Equal(t, status, answer.Code, path)
	}
}

func TestAPanicIsAnswered(t *testing.T) {
	status, body, err := post(t, serving(t, Config{}, func(*handler, *exchange) error { panic("oops") }), nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusInternalServerError, status)
	require.Contains(t, string(body), `"INTERNAL"`)
}

func TestNegotiate(t *testing.T) {
	for accept, want := range map[string]string{
		"":                                   jsonType,
		"*/*":                                jsonType,
		"text/html, */*; q=.2":               jsonType,
		arrowType + ", */*":                  arrowType,
		jsonType + ";q=0.5, " + arrowType:    arrowType,
		arrowType + ";q=0.5, " + jsonType:    jsonType,
		jsonType + ";q=0, application/*":     arrowType,
		"text/csv":                           "",
		strings.ToUpper(arrowType) + "; v=1": arrowType,
	} {
		got, err := negotiate([]string{accept})
		require.Equal(t, want, got, accept)
		require.Equal(t, want == "", err != nil, accept)
	}
}
