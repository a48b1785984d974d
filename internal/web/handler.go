// Package web is the HTTP port: signed links, reads, actions, health, metrics
// and the dataset browser.
package web

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/fair"
	"github.com/lance-flight/lance-flight/internal/links"
	"github.com/lance-flight/lance-flight/wire"
)

const defaultStallTimeout = time.Minute

// Config is what the HTTP port serves, and to whom.
type Config struct {
	Service *actions.Service
	Minter  *links.Minter
	// Requests pays for the bodies of posts.
	Requests *budget.Requests
	// Authenticator is nil on a server without an auth file.
	Authenticator *auth.Authenticator
	// AllowOrigins are the pages elsewhere that may call this port.
	AllowOrigins []string
	// PublicURL and ListenAddress are the names that this port goes by.
	PublicURL     string
	ListenAddress string
	Gatherer      prometheus.Gatherer
	Registerer    prometheus.Registerer
	Healthy       func() bool
	Pprof         bool
	// StallTimeout ends a request whose client sends or takes nothing for this long.
	StallTimeout time.Duration
	Logger       *slog.Logger
}

// audience is who may call a route.
type audience int

const (
	tokenHolders audience = iota // from this site or an allowed origin, with a token
	visitors                     // from this site or an allowed origin
	linkHolders                  // from anywhere: the URL is the credential
)

type route struct {
	// name labels metrics and logs, which never hold a path: it may be a signed link.
	name     string
	path     string // a final "*" matches any rest
	method   string
	audience audience
	serve    func(*exchange) error
}

type handler struct {
	Config
	routes  []route
	sites   *sites
	metrics *metrics
	running *fair.Semaphore
}

// New returns the handler of the HTTP port. It sets its own read and write deadlines.
func New(config Config) (http.Handler, error) {
	config.StallTimeout = cmp.Or(config.StallTimeout, defaultStallTimeout)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	sites, err := newSites(config)
	if err != nil {
		return nil, err
	}
	h := &handler{Config: config, sites: sites, metrics: newMetrics(config.Registerer)}
	h.running = fair.NewSemaphore(wire.MaxConcurrentCalls)
	h.routes = []route{
		{"link", links.LinkPath + "*", http.MethodGet, linkHolders, h.serveLink},
		{"read", "/v1/read", http.MethodPost, tokenHolders, h.serveRead},
		{"action", "/v1/actions/*", http.MethodPost, tokenHolders, h.serveAction},
		{"datasets", "/v1/datasets", http.MethodGet, tokenHolders, h.serveDatasets},
		{"health", "/healthz", http.MethodGet, visitors, h.serveHealth},
		{"browser", "/", http.MethodGet, visitors, serveBrowser},
		{"browser", "/assets/*", http.MethodGet, visitors, serveBrowser},
	}
	if config.Gatherer != nil {
		exposition := promhttp.HandlerFor(config.Gatherer, promhttp.HandlerOpts{})
		h.routes = append(h.routes, route{"metrics", "/metrics", http.MethodGet, tokenHolders, func(x *exchange) error {
			exposition.ServeHTTP(x, x.request)
			return nil
		}})
	}
	if config.Pprof {
		h.routes = append(h.routes, route{"pprof", "/debug/pprof/*", http.MethodGet, tokenHolders, servePprof})
	}
	return h, nil
}

var unknownRoute = route{name: "unknown", audience: visitors}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := newExchange(w, r, h.StallTimeout)
	route := h.match(x)
	err := x.guarded(func() error { return h.dispatch(x, route) })
	cutShort := err != nil && x.status != 0
	if err != nil && !cutShort {
		x.refuse(err)
	}
	h.record(x, route.name, err)
	if cutShort {
		// Dropping the connection is the only way left to tell the client that the answer is incomplete.
		panic(http.ErrAbortHandler)
	}
	x.armWriteDeadline()
}

// match compares the path as it was sent, so that no route has a second spelling.
func (h *handler) match(x *exchange) route {
	path := x.request.URL.EscapedPath()
	for _, route := range h.routes {
		prefix, open := strings.CutSuffix(route.path, "*")
		if rest, ok := strings.CutPrefix(path, prefix); ok && (open || rest == "") {
			x.rest = rest
			return route
		}
	}
	return unknownRoute
}

func (h *handler) dispatch(x *exchange, route route) (err error) {
	header := x.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", inertPolicy)
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")

	if route.audience == linkHolders {
		allowAnyOrigin(header)
	} else if err := h.sites.admit(x.request, header); err != nil {
		return err
	}
	if route.serve == nil {
		return refusal(http.StatusNotFound,
			"no such path; try /, /v1/datasets, /v1/read, /v1/actions/NAME, /healthz or /metrics")
	}
	if methods := route.methods(); !slices.Contains(methods, x.request.Method) {
		return answerOtherMethod(x, strings.Join(methods, ", "))
	}
	if route.audience == tokenHolders {
		if x.caller, err = h.Authenticator.Authenticate(x.request.Header.Get("Authorization")); err != nil {
			return err
		}
	}
	if !route.touchesStore() {
		return route.serve(x)
	}
	return h.serveInShare(x, route)
}

// serveInShare runs a request as its caller's work, if the caller may have one more.
func (h *handler) serveInShare(x *exchange, route route) error {
	caller := fair.Token(x.caller.TokenName())
	if route.audience == linkHolders {
		caller = h.Minter.Caller(x.request.Context(), x.rest)
	}
	ctx := fair.WithCaller(x.request.Context(), caller)
	if !h.running.TryAcquire(ctx) {
		return wire.Errorf(wire.Busy, "the server is running %d HTTP requests already", wire.MaxConcurrentCalls)
	}
	defer h.running.Release(ctx)
	ctx, x.memory = h.Requests.Open(ctx)
	defer x.memory.Close()
	x.request = x.request.WithContext(ctx)
	return route.serve(x)
}

// touchesStore is false for the routes that an operator needs most when the server is full.
func (r route) touchesStore() bool { return strings.HasPrefix(r.path, "/v1/") }

func (r route) methods() []string {
	if r.method == http.MethodGet {
		return []string{http.MethodGet, http.MethodHead}
	}
	return []string{r.method}
}

func answerOtherMethod(x *exchange, allowed string) error {
	x.Header().Set("Allow", allowed+", OPTIONS")
	if x.request.Method != http.MethodOptions {
		return refusal(http.StatusMethodNotAllowed, "this path takes %s", allowed)
	}
	allowPreflight(x.request, x.Header(), allowed)
	x.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *handler) serveAction(x *exchange) error {
	body, err := x.readBody()
	if err != nil {
		return err
	}
	answer, err := h.Service.Answer(x.request.Context(), x.caller, x.rest, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	x.memory.Close()
	x.action = x.rest
	return x.sendParts(http.StatusOK, answer.Parts())
}

func (h *handler) serveDatasets(x *exchange) error {
	listed, err := h.Service.Datasets(x.request.Context(), x.caller, wire.DatasetsRequest{})
	if err != nil {
		return err
	}
	return x.sendJSON(http.StatusOK, listed)
}

func (h *handler) serveHealth(x *exchange) error {
	if h.Healthy != nil && !h.Healthy() {
		return wire.Errorf(wire.Busy, "the server is starting or stopping")
	}
	return x.sendJSON(http.StatusOK, map[string]string{"status": "ok"})
}

// servePprof is for administrators of everything, since a profile can show what any dataset holds.
func servePprof(x *exchange) error {
	if err := x.caller.Require("*", auth.Admin); err != nil {
		return err
	}
	switch x.rest {
	case "profile":
		pprof.Profile(x, x.request)
	case "trace":
		pprof.Trace(x, x.request)
	default:
		pprof.Index(x, x.request)
	}
	return nil
}
