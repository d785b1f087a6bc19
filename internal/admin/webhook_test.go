package admin_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/testkit/hooktest"
	"github.com/shingle-proxy/shingle/store/webhookdb"
)

func (c *client) hooks() pb.WebhookServiceClient { return pb.NewWebhookServiceClient(c.conn) }

func (c *client) addHook(parent, id, url string, types ...string) (*pb.Webhook, error) {
	return c.hooks().CreateWebhook(c.ctx, &pb.CreateWebhookRequest{Parent: parent, WebhookId: id, Webhook: &pb.Webhook{Url: url, EventTypes: types}})
}

func (c *client) editHook(w *pb.Webhook, paths ...string) (*pb.Webhook, error) {
	return c.hooks().UpdateWebhook(c.ctx, &pb.UpdateWebhookRequest{Webhook: w, UpdateMask: mask(paths...)})
}

func (c *client) sendTo(w *pb.Webhook, id string) (*pb.WebhookAttempt, error) {
	return c.hooks().SendWebhookMessage(c.ctx, &pb.SendWebhookMessageRequest{Name: w.GetName(), MessageId: id})
}

// hookOnce returns a webhook once it is in a state. Its progress is stored without an event, so this has to ask again and again.
func (c *client) hookOnce(w *pb.Webhook, state pb.Webhook_State) *pb.Webhook {
	c.tb.Helper()
	for late := time.After(time.Minute); ; {
		if w = must(c.hooks().GetWebhook(c.ctx, &pb.GetWebhookRequest{Name: w.GetName()})); w.GetState() == state {
			return w
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-late:
			c.tb.Fatalf("the webhook is %v, want %v", w, state)
		}
	}
}

func answering(status int) func(http.ResponseWriter, hooktest.Request) int {
	return func(http.ResponseWriter, hooktest.Request) int { return status }
}

func TestAWebhookGetsSignedEventsWithThePresentState(t *testing.T) {
	t.Parallel()
	c, receiver := start(t, admintest.Delivering), hooktest.New(t)
	hook := must(c.addHook(everyTenant, "", receiver.URL+"?key=1", "domain.*", "tenant.updated"))
	d := vouchedOn(acmeWeb)
	d.CertificateUpload = upload(pairFor(t, "shop.example.com"))
	created := must(c.addDomain(acme, "shop.example.com", d))
	live := receiver.Await("domain.went_live shop.example.com", 1)
	equal(t, live.GetData().GetDomain(), created)
	equal(t, live.GetTimestamp(), live.GetData().GetEvent().GetEventTime())
	equal(t, []bool{live.SignedBy(hook.GetSecret()), live.SignedBy("whsec_b3RoZXI=")}, []bool{true, false})
	if strings.Contains(string(live.Body), "PRIVATE KEY") {
		t.Errorf("the body has a key: %s", live.Body)
	}

	must(c.editSite(&pb.Site{Name: acmeWeb, Config: site("https://new.example.net").GetConfig()}, "config"))
	must(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: shop}))
	equal(t, receiver.Await("domain.stopped_serving shop.example.com", 1).GetData().GetDomain(), nil)
	must(c.editTenant(&pb.Tenant{Name: globex, DisplayName: "Globex"}))
	all := receiver.Count(5)
	equal(t, hooktest.Summaries(all), []string{
		"domain.created shop.example.com", "domain.went_live shop.example.com", "domain.deleted shop.example.com", "domain.stopped_serving shop.example.com",
		"tenant.updated globex",
	})
	equal(t, all[4].GetData().GetTenant().GetDisplayName(), "Globex")
	equal(t, must(c.hooks().GetWebhook(c.ctx, &pb.GetWebhookRequest{Name: hook.GetName()})).GetSecret(), "")
}

func TestATenantsWebhookIsToldOnlyWhatItsTokenMaySee(t *testing.T) {
	t.Parallel()
	c, own, others := start(t, admintest.Delivering), hooktest.New(t), hooktest.New(t)
	tenant := c.asTenant(acme)
	hook := must(tenant.addHook(everyTenant, "crm", own.URL, "domain.*"))
	equal(t, hook.GetName(), acme+"/webhooks/crm")
	platforms := must(c.addHook(globex, "crm", others.URL, "domain.*"))
	must(c.addDomain(globex, "globex.example.com", vouchedOn(globexWeb)))
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	must(c.MoveDomain(c.ctx, &pb.MoveDomainRequest{Name: shop, DestinationTenant: globex, DestinationSite: globexWeb}))

	out := own.Await("domain.moved_out shop.example.com", 1).GetData()
	equal(t, hooktest.Summaries(own.Count(2)), []string{"domain.created shop.example.com", "domain.moved_out shop.example.com"})
	equal(t, []any{out.GetEvent().GetAuthor(), out.GetEvent().GetCounterpart(), out.GetDomain()}, []any{"platform", "", (*pb.Domain)(nil)})
	theirs := others.Await("domain.created globex.example.com", 1)
	fails(t, errOf(tenant.sendTo(hook, theirs.ID())), codes.NotFound, "NOT_FOUND")
	fails(t, errOf(tenant.sendTo(platforms, "")), codes.PermissionDenied, "WRONG_TENANT")

	// A tenant that is given the same id inherits none.
	must(c.DeleteTenant(c.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true}))
	for key := range c.server.Store.Dump(t) {
		if strings.Contains(key, "/acme/crm") {
			t.Errorf("%s has outlasted its tenant", key)
		}
	}
}

func TestWhoMayChangeAWebhookSeesAllThatItIsSent(t *testing.T) {
	t.Parallel()
	const url = "https://app.example.net/hooks"
	c := start(t)
	provisioner, tenant := c.asProvisioner(), c.asTenant(acme)
	operators := must(c.addHook(everyTenant, "audit", url))
	platforms := must(provisioner.addHook(everyTenant, "backend", url))
	ofAcme := must(c.addHook(acme, "billing", url))
	tenants := must(tenant.addHook(acme, "crm", url))
	for caller, want := range map[*client][]*pb.Webhook{c: {operators, platforms, ofAcme, tenants}, provisioner: {platforms, ofAcme, tenants}, tenant: {tenants}} {
		equal(t, names(must(caller.hooks().ListWebhooks(caller.ctx, &pb.ListWebhooksRequest{Parent: everyTenant})).GetWebhooks()), names(want))
	}
	fails(t, errOf(provisioner.editHook(&pb.Webhook{Name: operators.GetName(), Url: url + "/mine"})), codes.NotFound, "NOT_FOUND")
	fails(t, errOf(tenant.editHook(&pb.Webhook{Name: ofAcme.GetName(), Disabled: true})), codes.NotFound, "NOT_FOUND")
	fails(t, errOf(tenant.addHook(acme, "billing", url)), codes.AlreadyExists, "ALREADY_EXISTS")
	for i := 2; i < webhookdb.MaxPerTenant; i++ {
		must(tenant.addHook(acme, "", url))
	}
	fails(t, errOf(tenant.addHook(acme, "", url)), codes.ResourceExhausted, "LIMIT_REACHED")
}

func TestAWebhookIsCheckedBeforeItIsStored(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.writesNothing(func() {
		for _, url := range []string{"", "app.example.net", "ftp://app.example.net", "https://ann:pw@app.example.net", "http://10.0.0.1/", "https://app.example.net/a b"} {
			invalid(t, errOf(c.addHook(acme, "crm", url)), "webhook.url")
		}
		err := errOf(c.addHook(acme, "CRM", "https://app.example.net", "domain.*", "domain.went-live"))
		invalid(t, err, "webhook_id", "webhook.event_types[1]")
		contains(t, err.Error(), `did you mean "domain.went_live"`)
		fails(t, errOf(c.addHook("tenants/nobody", "crm", "https://app.example.net")), codes.NotFound, "NOT_FOUND")
	})
	req := &pb.CreateWebhookRequest{Parent: acme, RequestId: "once", Webhook: &pb.Webhook{Url: "https://app.example.net"}}
	first := must(c.hooks().CreateWebhook(c.ctx, req))
	c.writesNothing(func() {
		equal(t, must(c.hooks().CreateWebhook(c.ctx, req)), first)
		must(c.editHook(first, "*"))
	})
	must(c.editHook(&pb.Webhook{Name: first.GetName(), Etag: first.GetEtag(), Disabled: true}))
	fails(t, errOf(c.editHook(first, "*")), codes.Aborted, "STALE_ETAG")
}

func TestAWebhookReachesOnlyWhatAnOriginMay(t *testing.T) {
	t.Parallel()
	c, receiver, behind := start(t), hooktest.New(t), hooktest.New(t)
	behind.Answer(func(http.ResponseWriter, hooktest.Request) int {
		t.Error("a redirect was followed")
		return http.StatusOK
	})
	c.server.DNS.Set("hooks.example.net", "A 127.0.0.1")
	byName := must(c.addHook(acme, "name", strings.Replace(receiver.URL, "127.0.0.1", "hooks.example.net", 1)))
	byAddress := must(c.addHook(acme, "address", receiver.URL))
	equal(t, must(c.sendTo(byName, "")).GetStatusCode(), http.StatusNoContent)
	equal(t, receiver.Count(1)[0].Summary(), "webhook.test name")

	strict := connect(t, c.server.Replica(t, func(c *admin.Config) { c.Origins = origin.Policy{} }), c.secret)
	for _, hook := range []*pb.Webhook{byName, byAddress} {
		equal(t, must(strict.sendTo(hook, "")).GetError(), origin.ErrNoAddress.Error())
	}
	receiver.Answer(func(w http.ResponseWriter, _ hooktest.Request) int {
		w.Header().Set("Location", behind.URL)
		return http.StatusTemporaryRedirect
	})
	contains(t, must(c.sendTo(byAddress, "")).GetError(), "307", "redirects are not followed")
	equal(t, len(receiver.Count(1)), 1)
}

func TestBothSecretsSignUntilTheOverlapEnds(t *testing.T) {
	t.Parallel()
	c, receiver := start(t), hooktest.New(t)
	hook := must(c.addHook(acme, "crm", receiver.URL))
	secrets := []string{hook.GetSecret()}
	for i, step := range []struct {
		overlap *durationpb.Duration
		signing []bool
	}{{nil, []bool{true, true}}, {durationpb.New(time.Hour), []bool{false, true, true}}, {durationpb.New(0), []bool{false, false, false, true}}} {
		secrets = append(secrets, must(c.hooks().RotateWebhookSecret(c.ctx, &pb.RotateWebhookSecretRequest{Name: hook.GetName(), Overlap: step.overlap})).GetSecret())
		must(c.sendTo(hook, ""))
		var signing []bool
		for _, secret := range secrets {
			signing = append(signing, receiver.Count(i + 1)[i].SignedBy(secret))
		}
		equal(t, signing, step.signing)
	}
}

func TestARefusedMessageHoldsUpOnlyItsOwnResource(t *testing.T) {
	t.Parallel()
	c, receiver, dead := start(t, admintest.Delivering), hooktest.New(t), hooktest.New(t)
	dead.Answer(func(http.ResponseWriter, hooktest.Request) int {
		<-t.Context().Done()
		return http.StatusGatewayTimeout
	})
	receiver.Answer(func(_ http.ResponseWriter, r hooktest.Request) int {
		if r.Summary() == "domain.created shop.example.com" {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	must(c.addHook(everyTenant, "dead", dead.URL))
	hook := must(c.addHook(everyTenant, "backend", receiver.URL, "domain.*"))
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	must(c.editDomain(&pb.Domain{Name: shop, Metadata: map[string]string{"plan": "pro"}}))
	must(c.addDomain(acme, "blog.example.com", vouchedOn(acmeWeb)))
	failing := c.hookOnce(hook, pb.Webhook_FAILING)
	equal(t, hooktest.Summaries(receiver.Count(1)), []string{"domain.created blog.example.com"})
	equal(t, failing.GetLastError(), "the receiver answered 500 Internal Server Error")
	failed := must(c.hooks().ListWebhookAttempts(c.ctx, &pb.ListWebhookAttemptsRequest{Parent: hook.GetName(), FailedOnly: true})).GetAttempts()[0]
	equal(t, []any{failed.GetResource(), failed.GetStatusCode(), failed.GetRetryTime() != nil}, []any{shop, int32(500), true})

	// An edit starts another courier, which has only what was stored to go on.
	receiver.Answer(nil)
	must(c.editHook(&pb.Webhook{Name: hook.GetName(), Metadata: map[string]string{"mended": "yes"}}))
	all := receiver.Count(3)
	equal(t, hooktest.Summaries(all[1:]), []string{"domain.created shop.example.com", "domain.updated shop.example.com"})
	equal(t, all[1].ID(), failed.GetMessageId())
	equal(t, c.hookOnce(hook, pb.Webhook_HEALTHY).GetLastError(), "")
}

func TestGoneDisablesAWebhookAndLosesNothing(t *testing.T) {
	t.Parallel()
	c, receiver, watcher := start(t, admintest.Delivering), hooktest.New(t), hooktest.New(t)
	receiver.Answer(answering(http.StatusGone))
	must(c.addHook(everyTenant, "watcher", watcher.URL, "webhook.updated"))
	hook := must(c.addHook(acme, "crm", receiver.URL))
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	contains(t, watcher.Await("webhook.updated crm", 1).GetData().GetEvent().GetDetail(), "410")
	c.hookOnce(hook, pb.Webhook_DISABLED)
	must(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: shop}))
	receiver.Answer(nil)
	must(c.editHook(&pb.Webhook{Name: hook.GetName()}, "disabled"))
	equal(t, hooktest.Summaries(receiver.Count(2)), []string{"domain.created shop.example.com", "domain.deleted shop.example.com"})
}

func TestMessagesCanBeSentAgain(t *testing.T) {
	t.Parallel()
	c, receiver := start(t, admintest.Delivering), hooktest.New(t)
	must(c.addDomain(acme, "early.example.com", vouchedOn(acmeWeb)))
	hook := must(c.addHook(acme, "crm", receiver.URL, "domain.created"))
	batch := &pb.BatchCreateDomainsRequest{Parent: acme}
	for _, host := range []string{"a.example.com", "b.example.com"} {
		batch.Requests = append(batch.Requests, &pb.CreateDomainRequest{DomainId: host, Domain: vouchedOn(acmeWeb)})
	}
	must(c.BatchCreateDomains(c.ctx, batch))
	receiver.Count(2)
	second := receiver.Await("domain.created b.example.com", 1)
	equal(t, second.GetData().GetEvent().GetResourceUids(), []string{second.GetData().GetDomain().GetUid()})
	equal(t, must(c.sendTo(hook, second.ID())).GetError(), "")
	again := receiver.Await("domain.created b.example.com", 2)
	equal(t, []any{again.ID(), again.WebhookMessage}, []any{second.ID(), second.WebhookMessage})
	for _, id := range []string{"msg_", "msg_9" + second.ID()[len("msg_1"):], "nonsense"} {
		fails(t, errOf(c.sendTo(hook, id)), codes.NotFound, "NOT_FOUND")
	}

	replay := func(after string) error {
		return errOf(c.hooks().ReplayWebhook(c.ctx, &pb.ReplayWebhookRequest{Name: hook.GetName(), After: after}))
	}
	invalid(t, replay("yesterday"), "after")
	check(replay("oldest"))
	receiver.Await("domain.created early.example.com", 1)
	receiver.Await("domain.created b.example.com", 3)
}

func TestPendingMessagesOutlastAnAdoption(t *testing.T) {
	t.Parallel()
	c, receiver := start(t, admintest.Delivering), hooktest.New(t)
	receiver.Answer(answering(http.StatusInternalServerError))
	hook := must(c.addHook(acme, "crm", receiver.URL, "domain.created"))
	must(c.addDomain(acme, "before.example.com", vouchedOn(acmeWeb)))
	c.hookOnce(hook, pb.Webhook_FAILING)
	must(c.server.Store.Adopt(t.Context()))
	receiver.Answer(nil)
	must(c.addDomain(acme, "after.example.com", vouchedOn(acmeWeb)))
	receiver.Await("domain.created before.example.com", 1)
	receiver.Await("domain.created after.example.com", 1)
}

func TestABacklogLargerThanTheOutboxWaitsInTheLog(t *testing.T) {
	t.Parallel()
	const domains = 460
	c, receiver := start(t, admintest.Delivering), hooktest.New(t)
	var attempts atomic.Int64
	receiver.Answer(func(http.ResponseWriter, hooktest.Request) int { attempts.Add(1); return http.StatusServiceUnavailable })
	hook := must(c.addHook(acme, "crm", receiver.URL, "domain.created"))
	for i := 0; i < domains; {
		batch := &pb.BatchCreateDomainsRequest{Parent: acme}
		for ; len(batch.GetRequests()) < 20; i++ {
			batch.Requests = append(batch.Requests, &pb.CreateDomainRequest{DomainId: fmt.Sprintf("d%d.example.com", i), Domain: vouchedOn(acmeWeb)})
		}
		must(c.BatchCreateDomains(c.ctx, batch))
	}
	c.hookOnce(hook, pb.Webhook_FAILING)
	if n := attempts.Load(); n > 40 {
		t.Errorf("a receiver that is down has had %d attempts", n)
	}
	receiver.Answer(nil)
	seen := make(map[string]bool)
	for _, r := range receiver.Count(domains) {
		seen[r.Summary()] = true
	}
	equal(t, len(seen), domains)
}
