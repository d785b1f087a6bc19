package cli

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func (sh shell) events(flags string) (events []*shinglev1.Event) {
	sh.t.Helper()
	for line := range strings.Lines(sh.ok("events -o json " + flags)) {
		events = append(events, decode(sh.t, line, new(shinglev1.Event)))
	}
	return events
}

func TestADomainIsMovedDeletedAndRestored(t *testing.T) {
	sh, server := online(t)
	sh.ok("tenant create globex")
	sh.ok("site put globex/web --origin http://127.0.0.1:3000")
	sh.ok("domain add shop.example.com --site acme/web --verified --metadata plan=gold")
	sh.ok("domain add www.example.com --site acme/web --verified")

	const move = "domain move shop.example.com --to-tenant globex"
	sh.fails(exitUsage, "at least one of the flags", "domain move shop.example.com")
	sh.fails(exitUsage, "the domain has metadata", move+" --site globex/web")
	sh.fails(exitConflict, `--site: there is no shared site "acme/web"`, move+" --keep-metadata")
	equal(t, len(sh.domain(move+" --site globex/web --drop-metadata --dry-run").GetMetadata()), 0)
	moved := sh.domain(move + " --site globex/web --metadata plan=free --wait")
	equal(t, moved.GetName(), "tenants/globex/domains/shop.example.com")
	equal(t, moved.GetMetadata(), map[string]string{"plan": "free"})
	equal(t, len(server.Changes.Waited()), 1)

	sh.ok("domain delete shop.example.com")
	listed := sh.ok("domain list --deleted")
	contains(t, listed, "KEPT UNTIL", "shop.example.com  globex")
	equal(t, strings.Count(listed, "\n"), 2)
	sh.fails(exitConflict, `any tenant may have a deleted domain "shop.example.com"; name the tenant with --tenant`, "domain restore shop.example.com")
	equal(t, sh.domain("domain restore shop.example.com --tenant globex").GetUid(), moved.GetUid())
	sh.ok("domain delete shop.example.com --purge")
	sh.fails(exitNotFound, `tenant "globex" has no deleted domain`, "domain restore shop.example.com --tenant globex")

	events := sh.events("--resource SHOP.example.com")
	var actions []string
	for _, e := range events {
		actions = append(actions, word(e.GetAction()))
	}
	equal(t, actions, []string{"created", "moved-out", "moved-in", "deleted", "undeleted", "deleted", "purged"})
	equal(t, len(sh.events("--tenant globex --resource shop.example.com --after "+events[3].GetCursor())), 3)
	equal(t, []int{len(sh.events("--resource acme")), len(sh.events("--resource acme/web")), len(sh.events("--resource tokens/self"))}, []int{1, 1, 1})
	contains(t, sh.ok("events --tenant globex"), "ACTION", "moved-in ", "globex/domains/shop.example.com", "from acme; site,metadata", events[2].GetCursor())
	sh.fails(exitUsage, "--after: must be a cursor", "events --after yesterday")
	sh.as("acme").fails(exitDenied, `this token is for tenant "acme"`, "events --follow --tenant globex")
	if _, err := server.Store.Adopt(t.Context()); err != nil {
		t.Fatal(err)
	}
	sh.fails(exitConflict, "the cursor is from before", "events --follow --after "+events[0].GetCursor())
}

func TestAForcedDeletionIsRepeatedUntilItIsDone(t *testing.T) {
	var clock admintest.Clock
	sh, _ := online(t, clock.Attach, func(c *admin.Config) {
		now := c.Now
		c.Now = func() time.Time { clock.Advance(time.Minute); return now() }
	})
	sh.ok("site put acme/blog --origin http://127.0.0.1:3000")
	sh.ok("domain add shop.example.com --site acme/web")
	sh.ok("domain add blog.example.com --site acme/blog")
	sh.fails(exitConflict, `site "acme/web" is still used`, "site delete acme/web")
	equal(t, sh.ok("site delete acme/web --force"), "site acme/web deleted\n")
	r := sh.run("tenant delete acme --force")
	equal(t, r.stdout, "tenant acme deleted\n")
	contains(t, r.stderr, "there is more to delete")
}

func TestFollowingEventsOutlastsTheConnection(t *testing.T) {
	sh, server := online(t)
	relay := relaytest.New(t, server.Addr)
	follower := sh.as("acme")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	output, stdout := io.Pipe()
	defer output.Close()
	follower.ctx, follower.api, follower.stdout = ctx, "http://"+relay.Addr(), stdout
	done := make(chan result, 1)
	go func() { done <- follower.run("events --follow -o json"); stdout.Close() }()
	lines := bufio.NewScanner(output)
	next := func() string {
		if !lines.Scan() {
			t.Fatalf("the command ended: %v", <-done)
		}
		return short(decode(t, lines.Text(), new(shinglev1.Event)).GetResources()[0])
	}
	equal(t, []string{next(), next()}, []string{"acme", "acme/web"})
	next() // the token's
	relay.Cut()
	sh.ok("domain add shop.example.com --site acme/web")
	relay.Restore()
	equal(t, next(), "shop.example.com")
	interrupt()
	r := <-done
	equal(t, r.code, exitInterrupted)
	contains(t, r.stderr, "resuming")
}

func TestAProofIsWithdrawnAndAClaimReinstated(t *testing.T) {
	sh, server := online(t)
	d := storetest.Domain("acme", "shop.example.com")
	d.Proof = shinglev1.Domain_TXT_RECORD
	server.Store.Put(t, d)
	contains(t, sh.run("domain update shop.example.com --verified=false").stderr, "stays verified", "shingle domain unverify")
	equal(t, sh.domain("domain unverify shop.example.com --wait").GetState(), shinglev1.Domain_PENDING_VERIFICATION)
	sh.fails(exitUsage, "required flag", "domain reinstate shop.example.com")
	equal(t, sh.domain("domain reinstate shop.example.com --tenant acme").GetProof(), shinglev1.Domain_VOUCHED)
}

func TestATenantIsRelabelled(t *testing.T) {
	sh, _ := online(t)
	const label = "2cm3bbyjxctlba5retkz4eo7"
	sh.fails(exitUsage, "--dns-label: must be", "tenant relabel acme --dns-label "+label+".edge.example")
	equal(t, sh.tenant("tenant relabel acme --dns-label "+label).GetDnsLabel(), label)
	contains(t, sh.ok("tenant get acme"), label)
}
