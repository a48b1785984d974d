package cloud_test

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/blobstore/cloud"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/external"
	"github.com/lance-flight/lance-flight/internal/storetest"
	"github.com/lance-flight/lance-flight/wire"
)

// fault answers a request in place of the store, which it may ask through forward.
type fault func(w http.ResponseWriter, r *http.Request, forward http.Handler)

type proxy struct {
	host        string
	fault       atomic.Pointer[fault]
	connections atomic.Int64
}

func newProxy(t *testing.T, s server) *proxy {
	p, pool := &proxy{}, &http.Transport{}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.host(t)})
	forward.Transport, forward.ErrorLog = pool, log.New(io.Discard, "", 0)
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := p.fault.Load(); f != nil && *f != nil {
			(*f)(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	front.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			p.connections.Add(1)
		}
	}
	front.Start()
	t.Cleanup(func() { front.CloseClientConnections(); front.Close(); pool.CloseIdleConnections() })
	p.host = front.Listener.Addr().String()
	return p
}

func (p *proxy) set(f fault) { p.fault.Store(&f) }

// everyOther applies a fault to the first request, the third, and so on.
func everyOther(f fault) fault {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if seen.Add(1)%2 == 1 {
			f(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	}
}

func answer(status int) fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func disconnect(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func loseReply(_ http.ResponseWriter, r *http.Request, forward http.Handler) {
	forward.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// cutAfter sends the first bytes of each answer, and then does something else.
func cutAfter(n int, then fault) fault {
	return func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		whole := httptest.NewRecorder()
		forward.ServeHTTP(whole, r)
		for name, values := range whole.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Next(n))
		if whole.Body.Len() > 0 {
			w.(http.Flusher).Flush()
			then(w, r, forward)
		}
	}
}

func readRange(t *testing.T, store *blobstore.Store, offset, length int64) ([]byte, error) {
	scheduler := blobstore.NewScheduler(budget.New(64<<20, nil), nil)
	defer scheduler.Close()
	data, err := scheduler.ReadExtents(t.Context(), []blobstore.Extent{{Object: blobstore.Object{Store: store, Key: "object"}, Offset: offset, Length: length}})
	if err != nil {
		return nil, err
	}
	return data[0], nil
}

func writeStream(t *testing.T, store *blobstore.Store, key string, data []byte) error {
	w, err := store.Create(t.Context(), key)
	require.NoError(t, err)
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

func TestPassingFaultsAreRetried(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) {
		p := newProxy(t, s)
		store, data := openURL(t, s.freshURL(t, p.host), cloud.Options{}), storetest.Bytes(5, 1000)
		for _, f := range []fault{answer(503), answer(429), disconnect} {
			p.set(everyOther(f))
			require.NoError(t, store.PutIfAbsent(t.Context(), "object", data))
			storetest.RequireObject(t, store, "object", data)
			got, err := readRange(t, store, 10, 100)
			require.NoError(t, err)
			require.Equal(t, data[10:110], got)
			require.Len(t, storetest.Keys(t, store, "", blobstore.ListOptions{}), 1)
			require.NoError(t, store.Delete(t.Context(), "object"))
		}
		p.set(everyOther(answer(500)))
		data = storetest.Bytes(6, 9<<20)
		require.NoError(t, writeStream(t, store, "parts", data))
		storetest.RequireObject(t, store, "parts", data)
	})
}

func TestALostReplyLooksLikeALostRace(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) {
		p := newProxy(t, s)
		store := openURL(t, s.freshURL(t, p.host), cloud.Options{})
		p.set(everyOther(loseReply))
		require.ErrorIs(t, store.PutIfAbsent(t.Context(), "object", []byte("ours")), blobstore.ErrExists)
		storetest.RequireObject(t, store, "object", []byte("ours"))
	})
}

func TestAnUploadSurvivesLosingItsLastReply(t *testing.T) {
	p := newProxy(t, s3Server)
	store, data := openURL(t, s3Server.freshURL(t, p.host), cloud.Options{}), storetest.Bytes(7, 9<<20)
	lose := everyOther(loseReply)
	p.set(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && r.URL.Query().Has("uploadId") {
			lose(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	require.NoError(t, writeStream(t, store, "object", data))
	storetest.RequireObject(t, store, "object", data)
}

func TestACutBodyIsResumed(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) {
		p := newProxy(t, s)
		store, data := openURL(t, s.freshURL(t, p.host), cloud.Options{}), storetest.Bytes(8, 100_000)
		require.NoError(t, store.Put(t.Context(), "object", data))
		p.set(cutAfter(30_000, disconnect)) // every answer, so that starting again would never end
		got, err := readRange(t, store, 7, 99_000)
		require.NoError(t, err)
		require.Equal(t, data[7:99_007], got)
		p.set(everyOther(cutAfter(30_000, disconnect)))
		storetest.RequireObject(t, store, "object", data)
	})
}

func TestAStalledReadIsHedged(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) {
		p := newProxy(t, s)
		// With this patience, no retry would come in time.
		store := openURL(t, s.freshURL(t, p.host), cloud.Options{Patience: 24 * time.Hour})
		data := storetest.Bytes(9, 100_000)
		require.NoError(t, store.Put(t.Context(), "object", data))
		for _, stall := range []fault{hang, cutAfter(30_000, hang)} {
			p.set(everyOther(stall))
			got, err := readRange(t, store, 7, 99_000)
			require.NoError(t, err)
			require.Equal(t, data[7:99_007], got)
		}
	})
}

func TestAnAnswerWithOtherBytesIsNeverTakenForTheRange(t *testing.T) {
	p := newProxy(t, s3Server)
	store := openURL(t, s3Server.freshURL(t, p.host), cloud.Options{Patience: 2 * time.Second})
	p.set(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = io.WriteString(w, "0123456789") })
	got, err := readRange(t, store, 4, 3)
	require.NoError(t, err)
	require.Equal(t, "456", string(got))
	p.set(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Range", "bytes 0-2/10")
		w.WriteHeader(http.StatusPartialContent)
		_, _ = io.WriteString(w, "012")
	})
	_, err = readRange(t, store, 4, 3)
	require.Equal(t, wire.StoreUnavailable, wire.ReasonOf(err))
}

func TestAStoreThatStaysDownIsGivenUpOn(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) {
		p := newProxy(t, s)
		root := s.freshURL(t, p.host)
		require.NoError(t, openURL(t, root, cloud.Options{}).Put(t.Context(), "object", []byte("bytes")))
		for name, f := range map[string]fault{"503": answer(503), "hang": hang, "no body": cutAfter(0, hang), "reset": disconnect} {
			store := openURL(t, root, cloud.Options{Patience: 200 * time.Millisecond})
			p.set(f)
			_, err := readRange(t, store, 0, 5)
			require.Equal(t, wire.StoreUnavailable, wire.ReasonOf(err), "%s: %v", name, err)
			require.ErrorContains(t, err, "://lance is unavailable")
			require.NotContains(t, err.Error(), "http://", "a request's URL can hold a secret")
			p.set(nil)
			require.Eventually(t, func() bool {
				got, _ := readRange(t, store, 0, 5)
				return string(got) == "bytes"
			}, time.Minute, 10*time.Millisecond, name)
		}
	})
}

func TestReadOnlyCredentialsServe(t *testing.T) {
	p := newProxy(t, s3Server)
	p.set(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodGet && !strings.HasSuffix(r.URL.Path, "/secret") {
			forward.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	open := cloud.NewOpener(cloud.Options{})
	store, err := blobstore.Open(t.Context(), s3Server.freshURL(t, p.host), open)
	require.NoError(t, err)
	defer store.Close()
	err = store.PutIfAbsent(t.Context(), "object", nil)
	require.ErrorIs(t, err, blobstore.ErrDenied)
	require.Equal(t, wire.Forbidden, wire.ReasonOf(err))

	externals, err := external.NewAllowList(store, []string{"s3://lance/media"}, open)
	require.NoError(t, err)
	defer externals.Close()
	object, err := externals.Resolve(t.Context(), "s3://lance/media/secret")
	require.NoError(t, err)
	_, err = object.Store.Stat(t.Context(), object.Key)
	require.Equal(t, wire.ExternalUnavailable, wire.ReasonOf(err))
}

func TestBurstsOfReadsKeepTheirConnections(t *testing.T) {
	const readers, bursts = 32, 4
	p := newProxy(t, s3Server)
	store := openURL(t, s3Server.freshURL(t, p.host), cloud.Options{})
	require.NoError(t, store.Put(t.Context(), "object", make([]byte, 20_000)))
	var failures atomic.Int64
	for range bursts {
		var burst sync.WaitGroup
		for range readers {
			burst.Go(func() {
				if _, err := readRange(t, store, 0, 16<<10); err != nil {
					failures.Add(1)
				}
			})
		}
		burst.Wait()
	}
	require.Zero(t, failures.Load())
	require.LessOrEqual(t, p.connections.Load(), int64(2*readers))
}
