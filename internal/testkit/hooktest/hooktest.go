// Package hooktest is a receiver of webhooks on loopback, which verifies them as a user's would.
package hooktest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// patience covers a shard's lease, after which another takes over its deliveries.
const patience = 90 * time.Second

// A Request is a message as it arrived.
type Request struct {
	*shinglev1.WebhookMessage
	Header http.Header
	Body   []byte
}

// ID returns the header webhook-id.
func (r Request) ID() string { return r.Header.Get(standardwebhooks.HeaderWebhookID) }

// Summary returns the type, and the last part of the resource's name.
func (r Request) Summary() string {
	return r.GetType() + " " + path.Base(r.GetData().GetEvent().GetResources()[0])
}

// SignedBy reports whether the specification's library accepts r with a secret.
func (r Request) SignedBy(secret string) bool {
	verifier, err := standardwebhooks.NewWebhook(secret)
	return err == nil && verifier.Verify(r.Body, r.Header) == nil
}

// A Receiver keeps the requests that it has accepted. It ends with the test.
type Receiver struct {
	URL string
	tb  testing.TB

	mu       sync.Mutex
	answer   func(http.ResponseWriter, Request) int
	accepted []Request
	grown    chan struct{}
}

// New returns a receiver that accepts everything.
func New(tb testing.TB) *Receiver {
	tb.Helper()
	r := &Receiver{tb: tb, grown: make(chan struct{})}
	r.Answer(nil)
	server := httptest.NewServer(r)
	tb.Cleanup(server.Close)
	r.URL = server.URL + "/hooks"
	return r
}

// Answer has fn choose the status of each later response. If it is nil, that is 204.
func (r *Receiver) Answer(fn func(http.ResponseWriter, Request) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answer = fn; fn == nil {
		r.answer = func(http.ResponseWriter, Request) int { return http.StatusNoContent }
	}
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return // its sender has been killed
	}
	got := Request{new(shinglev1.WebhookMessage), req.Header, body}
	if err := protojson.Unmarshal(body, got.WebhookMessage); err != nil {
		r.tb.Errorf("a webhook's body is %q: %v", body, err)
		return
	}
	r.mu.Lock()
	answer := r.answer
	r.mu.Unlock()
	status := answer(w, got)
	if status/100 == 2 {
		r.mu.Lock()
		r.accepted = append(r.accepted, got)
		close(r.grown)
		r.grown = make(chan struct{})
		r.mu.Unlock()
	}
	w.WriteHeader(status)
}

// Until returns all that has been accepted, in order, once enough is true of that.
func (r *Receiver) Until(what string, enough func([]Request) bool) []Request {
	r.tb.Helper()
	for late := time.After(patience); ; {
		r.mu.Lock()
		accepted, grown := slices.Clip(r.accepted), r.grown
		r.mu.Unlock()
		if enough(accepted) {
			return accepted
		}
		select {
		case <-grown:
		case <-late:
			r.tb.Fatalf("the receiver never had %s; it ends with %q", what, Summaries(accepted[max(0, len(accepted)-30):]))
		}
	}
}

// Await returns the nth accepted request that has a summary, counting from 1.
func (r *Receiver) Await(summary string, n int) (found Request) {
	r.tb.Helper()
	r.Until(summary, func(all []Request) bool {
		all = slices.DeleteFunc(slices.Clone(all), func(got Request) bool { return got.Summary() != summary })
		if len(all) >= n {
			found = all[n-1]
		}
		return len(all) >= n
	})
	return found
}

// Count returns the accepted requests once there are at least n.
func (r *Receiver) Count(n int) []Request {
	r.tb.Helper()
	return r.Until("enough messages", func(all []Request) bool { return len(all) >= n })
}

// Summaries returns that of each request.
func Summaries(requests []Request) (all []string) {
	for _, r := range requests {
		all = append(all, r.Summary())
	}
	return all
}
