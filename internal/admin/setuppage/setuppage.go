// Package setuppage serves the page that walks a domain's owner through DNS.
//
// A link holds a sealed grant, so any shard can serve it and nothing is stored. The page has
// a port of its own, takes no token and sets no cookie. It is one response, with its style
// and script inside, and so works under any path that a proxy gives it.
package setuppage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"path"
	"strconv"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/limit"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/store/sealing"
)

const (
	// A page waits so long for DNS, and then shows what is known. A visitor who has asked for a check waits longer.
	patience      = 1500 * time.Millisecond
	askedPatience = 8 * time.Second
	// requestTimeout bounds a request, with its reads of the store.
	requestTimeout = 15 * time.Second
)

// Settings are the operator's.
type Settings struct {
	// Listener is nil if this process serves no pages.
	Listener net.Listener
	// URL is what links start with. If it is empty, this process gives out none.
	URL   string
	Brand *shinglev1.Brand
}

// Close closes the listener, if there is one.
func (s Settings) Close() {
	if s.Listener != nil {
		s.Listener.Close()
	}
}

// Config is what [Serve] needs.
type Config struct {
	Settings
	Keys     *sealing.Keyring
	Source   Source
	Verifier *ownership.Verifier // nil if DNS is not checked, and then no link works
	Log      *slog.Logger
	Now      func() time.Time
}

type server struct {
	Config
	watcher *watcher
	limiter limiter
	slots   chan struct{}
}

// Serve answers until ctx ends, and then closes the listener and returns nil.
func Serve(ctx context.Context, c Config) error {
	s := &server{Config: c, watcher: newWatcher(c), slots: make(chan struct{}, maxAtOnce)}
	defer s.watcher.stop()
	web := &http.Server{
		Handler:        s,
		MaxHeaderBytes: 64 << 10, // the platform's cookies may come along
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   2 * requestTimeout,
		IdleTimeout:    2 * time.Minute,
		ErrorLog:       slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { web.Close() })() // an open page asks again
	if err := web.Serve(c.Listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve set-up pages on %s: %w", c.Listener.Addr(), err)
	}
	return nil
}

// ServeHTTP answers a GET with the page, and a POST with the same after a new check.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodPost {
		w.Header().Set("Allow", "GET, HEAD, POST")
		http.Error(w, "Method not allowed", http.StatusMethodNotAllowed)
		return
	}
	grant := open(s.Keys, path.Base(r.URL.Path))
	status, v, wait := s.answer(r, grant)
	if wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	}
	p := page{view: v, Look: lookOf(grant.GetBrand(), s.Brand), embedders: grant.GetEmbedOrigins()}
	if err := p.write(w, status, r.URL.Query().Has("part")); err != nil {
		s.Log.Debug("cannot send a set-up page", "error", err)
	}
}

// answer decides what a request with a grant, which may be nil, is shown.
func (s *server) answer(r *http.Request, grant *model.SetupGrant) (status int, _ view, retry time.Duration) {
	now := s.Now()
	if grant == nil || s.Verifier == nil {
		if wait := s.limiter.take(now, limit.Source(r.RemoteAddr), perStranger); wait > 0 {
			return http.StatusTooManyRequests, tooFast, wait
		}
		return http.StatusNotFound, unknownLink, 0
	}
	if now.Unix() >= grant.GetExpireUnix() { // before the limits, so that an old link cannot use up a new one's
		return http.StatusGone, endedLink, 0
	}
	if wait := s.limiter.admit(now, grant); wait > 0 {
		return http.StatusTooManyRequests, tooFast, wait
	}
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	default:
		return http.StatusServiceUnavailable, unavailable, time.Second
	}

	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	statuses, err := s.statuses(ctx, grant, r.Method == http.MethodPost)
	switch {
	case errors.Is(err, ErrGone): // which the link's holder may not tell from its expiry
		return http.StatusGone, endedLink, 0
	case err != nil:
		if r.Context().Err() == nil {
			s.Log.Warn("cannot read a domain for its set-up page", "hostname", grant.GetDomains()[0].GetHostname(), "error", err)
		}
		return http.StatusServiceUnavailable, unavailable, time.Second
	}
	return http.StatusOK, viewOf(statuses), 0
}

// statuses returns those of a grant's domains, after any check that is due.
func (s *server) statuses(ctx context.Context, grant *model.SetupGrant, asked bool) ([]Status, error) {
	// A link whose domain has gone must start no check of a later one.
	if _, err := s.Source.Read(ctx, grant); err != nil {
		return nil, err
	}
	s.awaitChecks(ctx, grant, asked)

	// What the watcher knows is taken first. A check that ended after the read would vouch for old problems.
	known := make([]Status, len(grant.GetDomains()))
	for i, d := range grant.GetDomains() {
		known[i].zone, known[i].checked = s.watcher.known(d)
	}
	statuses, err := s.Source.Read(ctx, grant)
	for i := range statuses {
		status := &statuses[i]
		status.zone, status.checked = known[i].zone, known[i].checked
		status.inEffect = status.ready() && s.Source.InEffect(ctx, status.Domain)
	}
	return statuses, err
}

func (s *server) awaitChecks(ctx context.Context, grant *model.SetupGrant, asked bool) {
	timeout := patience
	if asked {
		timeout = askedPatience
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var running []<-chan struct{}
	for _, d := range grant.GetDomains() {
		if done := s.watcher.check(grant, d, asked); done != nil {
			running = append(running, done)
		}
	}
	for _, done := range running {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
