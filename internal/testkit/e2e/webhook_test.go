package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/hooktest"
)

func TestAWebhookIsToldWhateverMakesADomainGoLiveOrStop(t *testing.T) {
	r, receiver := newRig(t, noIssuer), hooktest.New(t)
	secret := strings.TrimSpace(r.run("webhook create --id backend --events domain.went_live,domain.stopped_serving,domain.certificate_expiring " + receiver.URL))
	contains(t, "the test", r.run("webhook test backend"), "webhook.test", "204")
	r.site("acme/web", newOrigin(t, "web"))
	why := func(host string, n int) string {
		return receiver.Await("domain.stopped_serving "+host, n).GetData().GetEvent().GetDetail()
	}

	r.run("tenant create brief")
	// Its warning is due in two seconds, and its end in eight.
	now := time.Now()
	brief := r.ca.Issue(t, certstest.Spec{Names: []string{"brief.acme.test"}, NotBefore: now.Add(-10 * time.Second), NotAfter: now.Add(8 * time.Second)})
	r.run("domain add brief.acme.test --tenant brief --redirect www.acme.test --verified", r.upload(brief.ChainPEM, brief.KeyPEM)...)

	r.run("domain add shop.acme.test --site acme/web --verified")
	wildcard := r.issue("*.acme.test")
	r.run("domain add *.acme.test --tenant acme --certificate-only --verified --wait", r.upload(wildcard.ChainPEM, wildcard.KeyPEM)...)
	live := receiver.Await("domain.went_live shop.acme.test", 1)
	if !live.SignedBy(secret) || live.GetData().GetDomain().GetState() != shinglev1.Domain_ACTIVE {
		t.Errorf("the message is %s", live.Body)
	}
	r.expect("shop.acme.test", "web")

	r.run("tenant suspend acme")
	contains(t, "the reason", why("shop.acme.test", 1), "suspended")
	r.run("tenant resume acme")
	receiver.Await("domain.went_live shop.acme.test", 2)
	r.run("domain delete *.acme.test")
	contains(t, "the reason", why("shop.acme.test", 2), "no certificate")

	contains(t, "the reason", why("brief.acme.test", 1), "expired")
	warning := receiver.Await("domain.certificate_expiring brief.acme.test", 1)
	contains(t, "the warning", string(warning.Body), "The security certificate that you uploaded for brief.acme.test")

	rotated := strings.TrimSpace(r.run("webhook rotate backend --overlap 0"))
	r.run("webhook replay backend --message " + live.ID())
	if again := receiver.Await("domain.went_live shop.acme.test", 3); again.ID() != live.ID() || again.SignedBy(secret) || !again.SignedBy(rotated) {
		t.Errorf("sent again, its headers are %v", again.Header)
	}
	receiver.Answer(func(http.ResponseWriter, hooktest.Request) int { return http.StatusUnauthorized })
	r.refuse(1, "401 Unauthorized", "webhook test backend")
	contains(t, "the attempts", r.run("webhook attempts backend --failed"), "webhook.test", "401")
	contains(t, "the list", r.run("webhook update backend --disabled")+r.run("webhook delete backend"), "disabled", "webhook backend deleted")
}

func TestNoEventIsMissedWhenTheShardThatDeliversIsKilled(t *testing.T) {
	r, receiver := newRig(t), hooktest.New(t)
	shards := r.grow(1)
	// The first shard has the Envoy, so the second is to die. It delivers for about every other tenant.
	victim, tenant := shards[1], ""
	attempts := func(s *shard) (n float64) {
		for _, m := range scrape(t, s.Metrics)["shingle_webhook_attempts_total"].GetMetric() {
			n += m.GetCounter().GetValue()
		}
		return n
	}
	for i := 1; attempts(victim) == 0; i++ {
		tenant = fmt.Sprint("t", i)
		r.run("tenant create " + tenant)
		r.run("webhook create --events domain.*,site.* --tenant " + tenant + " " + receiver.URL)
		r.site(tenant+"/web", newOrigin(t, "web"))
		eventually(t, "the site's event is delivered", func() bool { return attempts(victim)+attempts(r.shard) >= float64(i) })
	}

	// The shard dies while the receiver has yet to answer, with some messages delivered and more to come.
	var (
		mu       sync.Mutex
		arrivals int
	)
	killed := make(chan struct{})
	receiver.Answer(func(http.ResponseWriter, hooktest.Request) int {
		mu.Lock()
		defer mu.Unlock()
		if arrivals++; arrivals == 40 {
			victim.Kill()
			close(killed)
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	names := numbered("d%d.hooked.test", 60)
	for i, name := range names {
		if i == 50 {
			<-killed
		}
		must(r.api.CreateDomain(patient(t), &shinglev1.CreateDomainRequest{
			Parent: "tenants/" + tenant, DomainId: name, Domain: &shinglev1.Domain{Site: "tenants/" + tenant + "/sites/web", Vouched: true},
		}))(t)
	}
	all := receiver.Until("every domain live", func(all []hooktest.Request) bool {
		got := hooktest.Summaries(all)
		return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(got, "domain.went_live "+name) })
	})
	for _, name := range names {
		var story []string // of first arrivals
		for _, got := range all {
			if strings.HasSuffix(got.Summary(), " "+name) && !slices.Contains(story, got.GetType()) {
				story = append(story, got.GetType())
			}
		}
		if want := []string{"domain.created", "domain.certificate_issued", "domain.went_live"}; !slices.Equal(story, want) {
			t.Errorf("of %s the receiver heard %q, want %q", name, story, want)
		}
	}
	victim.start()
	victim.await(harness.ReadyLine)
}
