package acmeclient_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

// misbehaving returns a client of a CA that answers every POST with reply, and counts them.
func misbehaving(t *testing.T, reply http.HandlerFunc) (*acmeclient.Client, acme.Account, *atomic.Int32) {
	t.Helper()
	posts := new(atomic.Int32)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Replay-Nonce", "nonce")
		if r.Method == http.MethodPost {
			posts.Add(1)
			reply(w, r)
			return
		}
		fmt.Fprintf(w, `{"newNonce": "https://%[1]s/nonce", "newOrder": "https://%[1]s/order"}`, r.Host)
	}))
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	client := acmeclient.New(acmeclient.Config{Directory: server.URL, Roots: roots})
	t.Cleanup(client.Close)
	return client, acme.Account{Location: server.URL + "/account", PrivateKey: certstest.NewKey()}, posts
}

func problem(status int, kind, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/problem+json")
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"type": %q, "detail": "no\n\u001b[2J%s"}`, acme.ProblemTypeNamespace+kind, strings.Repeat("é", 1000))
	}
}

func TestOrderIsSentOnceWhateverTheAnswer(t *testing.T) {
	date := time.Now().Add(2 * time.Hour).UTC().Format(http.TimeFormat)
	for name, tt := range map[string]struct {
		reply            http.HandlerFunc
		wait             time.Duration
		uncertain, final bool
	}{
		"rate limit":     {reply: problem(429, "rateLimited", "3600"), wait: time.Hour},
		"overload":       {reply: problem(503, "serverInternal", date), wait: 2 * time.Hour},
		"server's error": {reply: problem(500, "serverInternal", "soon"), uncertain: true},
		"refusal":        {reply: problem(400, "rejectedIdentifier", ""), final: true},
		"lost reply":     {reply: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, uncertain: true},
		"redirect":       {reply: http.RedirectHandler("/again", http.StatusTemporaryRedirect).ServeHTTP},
		"nonsense":       {reply: func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }, uncertain: true},
		"too much":       {reply: func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%999999s%999999s", "", "{}") }, uncertain: true},
	} {
		t.Run(name, func(t *testing.T) {
			client, account, posts := misbehaving(t, tt.reply)
			_, err := client.NewOrder(t.Context(), account, "example.com", nil, time.Time{})
			e, ok := errors.AsType[*acmeclient.Error](err)
			if !ok || posts.Load() != 1 || e.Uncertain != tt.uncertain || e.Final() != tt.final {
				t.Fatalf("after %d requests, got %#v", posts.Load(), err)
			}
			if wait := max(time.Until(e.RetryAfter), 0).Round(time.Hour); wait != tt.wait {
				t.Errorf("the wait is %v, want %v", wait, tt.wait)
			}
			if strings.ContainsAny(e.Detail, "\n\x1b") || len(e.Detail) > 600 {
				t.Errorf("the detail is %q", e.Detail)
			}
		})
	}
}

func TestOrderThatIsLateIsNotSent(t *testing.T) {
	client, account, posts := misbehaving(t, http.NotFound)
	_, err := client.NewOrder(t.Context(), account, "example.com", nil, time.Now().Add(-time.Second))
	if e, ok := errors.AsType[*acmeclient.Error](err); !ok || e.Uncertain || posts.Load() != 0 {
		t.Errorf("after %d requests, got %#v", posts.Load(), err)
	}
}

func TestFinalizingDoesNotPoll(t *testing.T) {
	client, account, posts := misbehaving(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		fmt.Fprint(w, `{"status": "processing"}`)
	})
	ready := acmeclient.Order{Order: acme.Order{Finalize: account.Location, Location: account.Location}}
	order, err := client.Finalize(t.Context(), account, ready, "example.com", account.PrivateKey)
	if err != nil || posts.Load() != 1 || order.Status != acme.StatusProcessing || time.Until(order.RetryAfter).Round(time.Hour) != time.Hour {
		t.Errorf("after %d requests, got %+v and %v", posts.Load(), order, err)
	}
}

func TestLinkWithAQueryIsOnlyForTheLog(t *testing.T) {
	link := "https://portal.ca.example/unpause?jwt=" + strings.Repeat("x", 900)
	e := acmeclient.Refusal(&acme.Problem{Detail: "why? See https://ca.example/docs or " + link + " now"})
	if e.Detail != "why? See https://ca.example/docs or (a link) now" || !strings.Contains(e.Error(), link) {
		t.Errorf("the detail is %q, and the text %q", e.Detail, e.Error())
	}
}
