package issuing_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/verdictdb"
)

// watchEvents returns a function that gives the events of an action from now on.
func (r *acmeRig) watchEvents(t *testing.T) func(shinglev1.Event_Action) []string {
	t.Helper()
	var start eventlog.Cursor
	r.read(t, func(tx *store.Tx) (err error) { start, err = eventlog.End(tx); return err })
	return func(action shinglev1.Event_Action) (events []string) {
		r.read(t, func(tx *store.Tx) error {
			page, err := eventlog.Read(tx, start)
			for _, e := range page.Events {
				if e.GetAction() == action {
					events = append(events, e.GetResources()[0]+": "+e.GetDetail())
				}
			}
			return err
		})
		return events
	}
}

func TestOrderOutlastsWhatCAsSayAlongTheWay(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{})
	events := r.watchEvents(t)

	t.Run("a CA that sheds load holds orders only as long as it says", func(t *testing.T) {
		r.schedule(t)
		r.pebble.AskToWait(acmetest.NewOrder, time.Second)
		r.pebble.RefuseNext(acmetest.NewOrder, http.StatusServiceUnavailable, "rateLimited", "Service busy; retry later.")
		r.add(t, "busy.test")
		eventually(t, "the refusal", func() bool {
			return r.order(t, "busy.test").GetFailures() > 0 || r.Serving(t, "busy.test").GetCertificate() != nil
		})
		r.read(t, func(tx *store.Tx) error {
			return issuingdb.EditAllowances(tx, schedule.SharedBuckets(r.fleet(t).Current(r.Directory)), func(b []*model.Allowance) {
				if whole := time.Until(time.UnixMilli(b[0].GetFullUnixMilli())); whole > time.Minute || schedule.Buckets(b).Held().UnixMilli() == 0 {
					t.Errorf("the allowance of orders is whole again in %v, and all are held until %v", whole, schedule.Buckets(b).Held())
				}
			})
		})
		r.awaitNew(t, "busy.test", nil)
	})

	t.Run("an authorization is polled though its Retry-After is a day", func(t *testing.T) {
		const name = "slow.test"
		r.schedule(t)
		r.pebble.AskToWait(acmetest.Authorization, 24*time.Hour)
		defer r.pebble.AskToWait(acmetest.Authorization, 0)
		finish, accepted := r.pebble.DelayValidation(name), r.pebble.Hold(name, acmetest.Challenge, acmetest.After)
		r.add(t, name)
		<-accepted.Reached()
		polled := r.pebble.Hold(name, acmetest.Authorization, acmetest.After)
		accepted.Release()
		<-polled.Reached()
		finish()
		polled.Release()
		r.awaitNew(t, name, nil)
		r.wantOrders(t, name, 1)
	})

	t.Run("a challenge that is accepted again after a restart is no refusal", func(t *testing.T) {
		const name = "again.test"
		stop := r.schedule(t)
		finish, first := r.pebble.DelayValidation(name), r.pebble.Hold(name, acmetest.Challenge, acmetest.After)
		r.add(t, name)
		<-first.Reached()
		stop()
		second := r.pebble.Hold(name, acmetest.Challenge, acmetest.After)
		r.schedule(t)
		<-second.Reached()
		finish()
		second.Release()
		r.awaitNew(t, name, nil)
		r.wantOrders(t, name, 1)
	})

	if failures := events(shinglev1.Event_CERTIFICATE_FAILED); len(failures) > 0 {
		t.Errorf("failures were recorded: %q", failures)
	}
}

func TestAccountIsReplacedOnlyIfTheCAHasDeactivatedIt(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{})
	r.schedule(t)
	const name = "shop.example.com"
	c := r.wantIssued(t, name)
	deactivate := func() *model.Account {
		a := r.fleet(t).Current(r.Directory)
		key, err := r.Keyring().AccountKey(a)
		must(t, err)
		client := acme.Client{Directory: r.Directory, HTTPClient: r.pebble.Client}
		_, err = client.UpdateAccount(t.Context(), acme.Account{Location: a.GetUrl(), PrivateKey: key, Status: acme.StatusDeactivated})
		must(t, err)
		return a
	}

	r.pebble.RefuseNext(acmetest.NewOrder, http.StatusForbidden, "unauthorized", "not for this name")
	r.add(t, "denied.example.com")
	r.awaitProblem(t, "denied.example.com", shinglev1.Problem_CA_REFUSED)
	r.Delete(t, "acme", "denied.example.com")
	if accounts := r.fleet(t).Accounts; len(accounts) != 1 || accounts[0].GetRefusal() != "" {
		t.Fatalf("after one order was refused, the accounts are %v", accounts)
	}

	events, old := r.watchEvents(t), deactivate()
	r.control(t, &model.IssuingControl{Reissues: 1, ReissuePerHour: 100_000})
	c = r.awaitNew(t, name, c)
	old = r.fleet(t).Account(old.GetId())
	if c.GetAccount() == old.GetId() || !strings.Contains(old.GetRefusal(), "deactivated") || old.GetRefuseUnixMilli() == 0 {
		t.Errorf("the certificate is of account %x, and the old one is %v", c.GetAccount(), old)
	}
	if told := events(shinglev1.Event_UPDATED); len(told) != 1 || !strings.Contains(told[0], "issuing: the CA refuses the account "+old.GetUrl()) {
		t.Errorf("the operator is told %q", told)
	}
	if failures := events(shinglev1.Event_CERTIFICATE_FAILED); len(failures) > 0 {
		t.Errorf("the tenant is told %q", failures)
	}

	// A CA that deactivates every account is not asked for ever more.
	deactivate()
	r.wantIssued(t, "third.example.com")
	deactivate()
	r.add(t, "fourth.example.com")
	p := r.awaitProblem(t, "fourth.example.com", shinglev1.Problem_CA_REFUSED)
	accounts := r.fleet(t).Accounts
	if len(accounts) != 3 || slices.ContainsFunc(accounts, func(a *model.Account) bool { return a.GetRefusal() == "" }) || !strings.Contains(p.GetMessage(), "import") {
		t.Errorf("the problem is %v, with accounts %v", p, accounts)
	}
}

func TestNewRenewalTimeIsNoEdit(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{ARIRetry: time.Second})
	r.schedule(t)
	const name = "shop.example.com"
	c := r.wantIssued(t, name)
	r.Write(t, func(tx *store.Tx) error {
		return verdictdb.Record(tx, model.NewVerdict(r.Serving(t, name).Version(), &model.Rejection{Reason: "no"}))
	})
	before := r.Serving(t, name)

	r.pebble.SuggestRenewal(leafOf(t, c), time.Now().Add(24*time.Hour), time.Now().Add(48*time.Hour))
	eventually(t, "the renewal to move", func() bool { return r.Serving(t, name).GetCertificate().GetRenewUnix() != c.GetRenewUnix() })
	after := r.Serving(t, name)
	after.Certificate.RenewUnix, after.Meta.Revision = c.GetRenewUnix(), before.GetMeta().GetRevision()
	if !proto.Equal(before, after) || after.GetRejection() == nil {
		t.Errorf("%v with rejection %v became %v with %v", before.GetMeta(), before.GetRejection(), after.GetMeta(), after.GetRejection())
	}
}
