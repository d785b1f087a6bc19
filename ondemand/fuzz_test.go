package ondemand_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/status"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

const (
	maxScript = 1000
	// maxSettling is far more flushes than it takes to do all that a script can leave.
	maxSettling = 10_000
)

var (
	fuzzHosts = []string{"a.test", "b.test", "c.test", "d.test"}
	fuzzTypes = []string{render.SecretType, render.HostType, render.SecretType, render.HostType, render.ClusterType, render.TableType, render.ScopeType, render.ListenerType, "other"}
	// fuzzEntries are absent, unknown, and served in ways that share sites and clusters.
	fuzzEntries = []delta.Entry{{Known: true}, {}, served("a", "one", 1), served("a", "two", 2), served("a+b", "one", 3), served("c/raw", "two", 4)}
	fuzzNames   = []string{
		"a.test", "b.test", "c.test", "d.test", "A.test", "a.test.", "junk.test", "miss/0.a.test", "miss/1.a.test", "miss/0.b.test", "miss/0.c.test",
		"miss/0.junk.test", "miss/0.A.test", "b0/a.test", "b1/a.test", "b0/*", "b2/a.test", "b0", "t0", "t0/a.test", "miss", "entry", "site-a", "chain:a.test", "tickets:",
		render.HTTPSListener, site("a").Clusters[0].Name, "*", "", "\xff",
	}
)

// A script is a fuzzer's bytes, read as choices. Once they run out, it chooses the first.
type script []byte

func (s *script) below(n int) int {
	if len(*s) == 0 {
		return 0
	}
	choice := int((*s)[0]) % n
	*s = (*s)[1:]
	return choice
}

func pick[T any](s *script, from []T) T { return from[s.below(len(from))] }

// A rogue is an Envoy that keeps to none of the protocol's rules.
type rogue struct {
	*world
	t          *testing.T
	script     *script
	unanswered []*delta.Response
	nonces     map[string]bool
	versions   []string        // that it has been sent, by any stream, and some that are nonsense
	asked      map[string]bool // the secrets that it has ever subscribed to
}

// FuzzStream sends requests in any order, among changes to the catalog, reconnects and time.
func FuzzStream(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for i := range 50 {
		seed := make([]byte, (i+1)*maxScript/50)
		_, _ = random.Read(seed) // it cannot fail
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s []byte) {
		choices := script(s[:min(len(s), maxScript)])
		r := &rogue{world: newWorld(t), t: t, script: &choices, versions: []string{"", "1", "x@9.9", "@", "x|site-a", `x|{"chains": [{"name": "a.test", "tcp": true}]}`}, asked: make(map[string]bool)}
		r.limits.Names, r.limits.Missing, r.limits.Waiting = 2+choices.below(5), 1+choices.below(4), 1+choices.below(4)
		r.settings.Budget, r.settings.IdleTimeout = roomFor(1+choices.below(4)), time.Minute
		if choices.below(2) == 1 {
			r.settings.Required = []hostname.Name{hostname.MustParse("d.test")}
		}
		for _, name := range fuzzHosts {
			r.source.set(name, fuzzEntries[2])
		}
		r.reconnect()
		for len(choices) > 0 {
			r.step()
		}
		r.settle()
		r.stream.Close()
		if names := r.source.watched(); len(names) > 0 {
			t.Errorf("still watched after Close: %v", names)
		}
	})
}

func (r *rogue) reconnect() {
	r.connect()
	r.up, r.unanswered, r.nonces = nil, nil, make(map[string]bool)
	if r.script.below(4) > 0 { // or else it would seldom get as far as names
		r.send(&delta.Request{TypeUrl: render.ScopeType, InitialResourceVersions: map[string]string{render.EntryTable: "1"}})
	}
}

func (r *rogue) step() {
	s := r.script
	switch choice := s.below(32); {
	case choice < 12:
		r.send(r.request())
	case choice < 18:
		r.answer(s.below(4), s.below(4) == 0)
	case choice < 25:
		r.flush()
	case choice < 28:
		r.source.set(pick(s, fuzzHosts), pick(s, fuzzEntries))
	case choice < 30:
		r.now = r.now.Add(time.Millisecond << s.below(20))
	case choice < 31:
		r.catchUp()
	default:
		r.reconnect()
	}
}

func (r *rogue) request() *delta.Request {
	s := r.script
	req := &delta.Request{TypeUrl: pick(s, fuzzTypes), InitialResourceVersions: make(map[string]string)}
	for range s.below(5) {
		name := pick(s, fuzzNames)
		switch s.below(6) {
		case 0:
			req.ResourceNamesUnsubscribe = append(req.ResourceNamesUnsubscribe, name)
		case 1:
			req.InitialResourceVersions[name] = pick(s, r.versions)
		case 2:
			req.InitialResourceVersions[name] = pick(s, r.versions)
			fallthrough
		default:
			req.ResourceNamesSubscribe = append(req.ResourceNamesSubscribe, name)
			r.asked[name] = r.asked[name] || req.GetTypeUrl() == render.SecretType
		}
	}
	if s.below(16) == 1 { // perhaps one of another type, or answered already
		req.ResponseNonce = pick(s, append(sorted(r.nonces), "none"))
	}
	return req
}

// answer accepts or rejects the i'th oldest response that it has not answered.
func (r *rogue) answer(i int, reject bool) {
	if len(r.unanswered) == 0 {
		return
	}
	i %= len(r.unanswered)
	req := &delta.Request{TypeUrl: r.unanswered[i].GetTypeUrl(), ResponseNonce: r.unanswered[i].GetNonce()}
	if reject {
		req.ErrorDetail = &status.Status{Message: "no"}
	}
	r.unanswered = slices.Delete(r.unanswered, i, i+1)
	r.send(req)
}

func (r *rogue) send(req *delta.Request) {
	if r.stream.Receive(req, r.now) != nil {
		r.reconnect()
	}
}

func (r *rogue) flush() {
	r.watcher.Changes().Tell(r.stream)
	for _, resp := range r.stream.Flush(r.now) {
		if r.nonces[resp.GetNonce()] {
			r.t.Fatalf("the nonce %q is used twice", resp.GetNonce())
		}
		r.nonces[resp.GetNonce()], r.unanswered = true, append(r.unanswered, resp)
		for _, resource := range resp.GetResources() {
			r.versions = append(r.versions, resource.GetVersion())
			if name := resource.GetName(); resp.GetTypeUrl() == render.SecretType && (!r.asked[name] || strings.Contains(name, "junk")) {
				r.t.Fatalf("sent a key for %q, which was not asked for or does not exist", name)
			}
		}
	}
	if watched := slices.DeleteFunc(r.source.watched(), render.IsSiteTable); len(watched) > r.limits.Names+len(r.settings.Required) || r.stream.Spent() < 0 {
		r.t.Fatalf("has spent %d, and watches %v with a limit of %d", r.stream.Spent(), watched, r.limits.Names)
	}
}

// settle accepts everything, and checks that the stream does not spin: it runs out of
// things to do unless time passes.
func (r *rogue) settle() {
	for range maxSettling {
		r.flush()
		if due, ok := r.stream.Deadline(); len(r.unanswered) == 0 && (!ok || due.After(r.now)) {
			return
		}
		for len(r.unanswered) > 0 {
			r.answer(0, false)
		}
	}
	r.t.Fatal("the stream never rests")
}
