package ondemand_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	gocmp "github.com/google/go-cmp/cmp"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/delta"
	"github.com/shingle-proxy/shingle/ondemand/envoymodel"
)

var update = flag.Bool("update", false, "rewrite the transcripts with what the stream does now")

// TestTranscripts runs the files in testdata. A line is a comment, a command (see
// transcript.run), or if it is indented, the output of the command above: mostly the
// responses that it led to, one a line.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			tr := &transcript{world: newWorld(t), hashes: make(map[render.Hash]string), names: map[string]string{render.MissCluster: "miss", render.PagesCluster: "pages"}}
			for line := range strings.Lines(string(want)) {
				if strings.HasPrefix(line, " ") {
					continue
				}
				tr.out.WriteString(line)
				if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
					tr.run(words[0], words[1:])
				}
			}
			if *update {
				err = os.WriteFile(path, []byte(tr.out.String()), 0o644)
			} else if diff := gocmp.Diff(string(want), tr.out.String()); diff != "" {
				err = fmt.Errorf("transcript (-want +got):\n%s", diff)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

type transcript struct {
	*world
	out      strings.Builder
	revision int
	barrier  *delta.Barrier
	// What the transcript calls things.
	hashes map[render.Hash]string
	names  map[string]string
}

var typeWords = map[string]string{
	"cluster": render.ClusterType, "listener": render.ListenerType, "table": render.TableType,
	"scope": render.ScopeType, "host": render.HostType, "secret": render.SecretType,
}

func (tr *transcript) run(command string, args []string) {
	switch command {
	// The catalog.
	case "serve", "borrow": // SITE SECRET NAME...: with a certificate of their own, or a shared wildcard's
		tr.revision++
		entry := served(args[0], args[1], tr.revision)
		entry.Shared = command == "borrow"
		tr.hashes[entry.Secret.Hash], tr.hashes[render.Stub(entry.Table, render.OnlyHTTPS, label).Hash], tr.names[entry.Table] = args[1], args[0], args[0]
		tr.routes(args[0], args[0])
		for _, name := range args[2:] {
			tr.source.set(name, entry)
		}
	case "share": // WILDCARD SECRET EXCEPTION...
		tr.revision++
		tr.hashes[secret(args[1]).Hash] = args[1]
		tr.source.set(args[0], delta.Entry{Known: true, Secret: secret(args[1]), Exceptions: args[2:], Position: at(tr.revision)})
	case "tickets": // KEY
		tr.tickets = render.Tickets([][]byte{[]byte(args[0])})
		tr.hashes[tr.tickets.Hash] = args[0]
		tr.stream.SetTickets(tr.tickets)
	case "edit": // SITE DESCRIPTION
		tr.revision++
		tr.source.edit(args[0], tr.routes(args[0], args[1]))
	case "lag": // SITE DESCRIPTION: as a replica has it that has seen no edit
		tr.source.edit(args[0], routes(args[0], args[1], 0))
	case "good": // SITE LAST-GOOD
		tr.source.fallbacks[tableOf(args[0])] = tr.routes(args[0], args[1])
	case "delete": // NAME
		tr.source.set(args[0], delta.Entry{Known: true})
	case "doubt": // NAME: the catalog cannot tell
		tr.source.set(args[0], delta.Entry{})
	case "prospect": // NAME fetchable|dns|unreachable
		tr.source.prospects[hostname.MustParse(args[0])] = map[string]delta.Prospect{"dns": delta.OriginsInDoubt, "unreachable": delta.Unreachable}[args[1]]
	case "caught-up":
		tr.catchUp()
	case "queue": // the next stream waits for its turn
		tr.queued = true
	case "admit":
		tr.stream.Admit()

	// Envoy.
	case "require": // NAME...: before it starts, with a health port
		tr.configure(func(s *render.Settings) {
			s.Health = netip.MustParseAddrPort("127.0.0.1:9902")
			for _, name := range args {
				s.Required = append(s.Required, hostname.MustParse(name))
			}
		})
	case "budget": // NAMES IDLE: before it starts, room for one site and about so many names
		names, _ := strconv.Atoi(args[0])
		idle, _ := time.ParseDuration(args[1])
		tr.configure(func(s *render.Settings) { s.Budget, s.IdleTimeout = roomFor(names), idle })
	case "promote": // NAMES: before it starts
		tr.configure(func(s *render.Settings) { s.Promote, _ = strconv.Atoi(args[0]) })
	case "preload": // NAME...: before it starts
		tr.preload = args
		tr.configure(func(s *render.Settings) { s.Preload = len(args) })
	case "start": // connect and finish starting, unseen
		tr.start()
		tr.deliver(math.MaxInt)
	case "connect":
		tr.connect()
	case "disconnect":
		tr.stream.Close()
		tr.stream = nil
	case "handshake": // SNI...: visitors come, and Envoy asks if it has to
		for _, spelling := range args {
			tr.handshake(spelling)
		}
	case "request": // HOST...: likewise
		for _, name := range args {
			tr.request(name)
		}
	case "subscribe": // TYPE NAME...: whether it has to or not
		tr.up = append(tr.up, &delta.Request{TypeUrl: typeWords[args[0]], ResourceNamesSubscribe: args[1:]})
	case "unsubscribe": // TYPE NAME...
		tr.up = append(tr.up, &delta.Request{TypeUrl: typeWords[args[0]], ResourceNamesUnsubscribe: args[1:]})
	case "answer": // Envoy accepts or rejects every response so far
		tr.deliver(math.MaxInt)
	case "refuse": // TYPE LABEL: Envoy will reject this content
		content := map[string]*render.Resource{"secret": secret(args[1]), "table": site(args[1]).Table, "cluster": site(args[1]).Clusters[0].Resource}
		tr.envoy.Refuses[content[args[0]].Hash] = true
	case "refuse-name": // NAME: Envoy will reject this resource, whatever is in it
		tr.envoy.RefusesNames[args[0]] = true

	// The rest.
	case "limits": // NAMES MISSING WAITING UNACKNOWLEDGED
		n := func(i int) int { v, _ := strconv.Atoi(args[i]); return v }
		tr.limits = delta.Limits{Names: n(0), Missing: n(1), Waiting: n(2), Unacknowledged: n(3)}
	case "after": // DURATION: if the stream has asked to be woken by then
		d, _ := time.ParseDuration(args[0])
		tr.now = tr.now.Add(d)
		if deadline, ok := tr.stream.Deadline(); !ok || deadline.After(tr.now) {
			return
		}
	case "wait": // NAME: for a change to its domain
		name := hostname.MustParse(args[0])
		tr.barrier = tr.stream.Barrier(model.DomainKey(name), nil, name)
	case "wait-site": // SITE
		tr.barrier = tr.stream.Barrier(model.Key{Kind: model.KindSite, ID: args[0]}, []string{tableOf(args[0])})
	case "listed": // the secrets and virtual hosts that Envoy would mention on a reconnect
		tr.say("%v %v", tr.envoy.Listed(render.SecretType), tr.envoy.Listed(render.HostType))
	case "watched":
		tr.say("%v", tr.source.watched())
	default:
		tr.t.Fatalf("unknown command %q", command)
	}

	if tr.stream == nil {
		return
	}
	for _, resp := range tr.serveAll() {
		if command != "start" {
			tr.describe(resp)
		}
	}
	for _, f := range tr.stream.Outcomes() {
		tr.say("found %s: %s", f.Version.Key, cmp.Or(f.Reason, "accepted"))
	}
	if tr.barrier == nil {
		return
	}
	switch passed, rejected := tr.barrier.Passed(); {
	case rejected != nil:
		tr.say("the wait fails: %s", rejected.Reason)
	case passed:
		tr.say("the wait ends")
	default:
		return
	}
	tr.barrier = nil
}

func (tr *transcript) serveAll() (responses []*delta.Response) {
	for {
		more, err := tr.serve(math.MaxInt)
		if err != nil {
			tr.say("%v", err)
		}
		responses = append(responses, more...)
		if deadline, ok := tr.stream.Deadline(); err != nil || !ok || deadline.After(tr.now) {
			return responses
		}
	}
}

func (tr *transcript) say(format string, args ...any) {
	fmt.Fprintf(&tr.out, "    "+format+"\n", args...)
}

// routes returns a version of a site, and remembers the words for its parts.
func (tr *transcript) routes(siteID, description string) delta.Routes {
	r := routes(siteID, description, tr.revision)
	tr.hashes[render.Unavailable.Table.Hash] = "503"
	tr.hashes[r.Site.Table.Hash] = cmp.Or(tr.hashes[r.Site.Table.Hash], description)
	origins, _, _ := strings.Cut(description, "/")
	for i, origin := range strings.Split(origins, "+") {
		name, address, _ := strings.Cut(origin, "@")
		tr.names[r.Site.Clusters[i].Name], tr.hashes[r.Site.Clusters[i].Hash] = name, address
	}
	return r
}

func (tr *transcript) describe(resp *delta.Response) {
	name := func(name string) string { return cmp.Or(tr.names[name], name) }
	var words []string
	for word, typeURL := range typeWords {
		if typeURL == resp.GetTypeUrl() {
			words = append(words, word+":")
		}
	}
	for _, r := range resp.GetResources() {
		if strings.HasPrefix(r.GetName(), delta.MarkerPrefix) {
			words = append(words, "marker")
			continue
		}
		content := tr.hashes[envoymodel.HashOf(r)]
		switch _, note, _ := strings.Cut(r.GetVersion(), "|"); {
		case delta.Found(r):
			content = "found"
		case r.GetResource() == nil:
			content = "not-found"
		case envoymodel.HashOf(r) == render.GiveUp.Hash:
			content = "given-up"
		case r.GetName() == render.HTTPSListener && note != "{}":
			content = note
		}
		if table := new(routev3.RouteConfiguration); r.GetName() == render.HealthTable && r.GetResource().UnmarshalTo(table) == nil {
			content = strconv.Quote(string(table.GetVirtualHosts()[0].GetRoutes()[0].GetDirectResponse().GetBody().GetInlineBytes()))
		}
		words = append(words, strings.TrimSuffix(name(r.GetName())+"="+content, "="))
	}
	for _, removed := range resp.GetRemovedResources() {
		words = append(words, "-"+name(removed))
	}
	tr.say("%s", strings.Join(words, " "))
}
