package acmetest_test

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type client struct {
	*acme.Client
	t       *testing.T
	account acme.Account
}

func newClient(t *testing.T, ca *acmetest.CA) *client {
	t.Helper()
	c := &client{Client: &acme.Client{Directory: ca.Directory, HTTPClient: ca.Client, PollInterval: 5 * time.Millisecond}, t: t}
	var err error
	c.account, err = c.NewAccount(t.Context(), acme.Account{PrivateKey: certstest.NewKey(), TermsOfServiceAgreed: true})
	must(t, err)
	return c
}

func (c *client) order(ctx context.Context, name string) (acme.Order, error) {
	return c.NewOrder(ctx, c.account, acme.Order{Identifiers: []acme.Identifier{{Type: "dns", Value: name}}})
}

func (c *client) certify(name string) error {
	ctx := c.t.Context()
	order, err := c.order(ctx, name)
	if err != nil {
		return err
	}
	authorization, err := c.GetAuthorization(ctx, c.account, order.Authorizations[0])
	must(c.t, err)
	for _, challenge := range authorization.Challenges {
		// Pebble reuses one authorization in a hundred, even when it is told to reuse none.
		if challenge.Type == acme.ChallengeTypeHTTP01 && authorization.Status == acme.StatusPending {
			_, err = c.InitiateChallenge(ctx, c.account, challenge)
			must(c.t, err)
		}
	}
	if _, err := c.PollAuthorization(ctx, c.account, authorization); err != nil {
		return err
	}
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{name}}, certstest.NewKey())
	must(c.t, err)
	_, err = c.FinalizeOrder(ctx, c.account, order, csr)
	return err
}

// expect checks that certifying name ends with a type of problem, or for "" with none.
func (c *client) expect(name, want string) {
	c.t.Helper()
	err := c.certify(name)
	if problem, _ := errors.AsType[acme.Problem](err); problem.Type != want || want == "" && err != nil {
		c.t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func TestTheFrontKeepsItsLimitsAndExemptsRenewals(t *testing.T) {
	t.Parallel()
	ca := acmetest.New(t, acmetest.Config{Limits: acmetest.Limits{
		Orders: acmetest.Limit{Count: 2, Per: time.Hour}, Certificates: acmetest.Limit{Count: 1, Per: time.Hour},
	}})
	c, other := newClient(t, ca), newClient(t, ca)
	c.expect("a.one.test", "")
	c.expect("b.one.test", acme.ProblemTypeRateLimited)
	c.expect("two.test", "")
	c.expect("three.test", acme.ProblemTypeRateLimited)
	c.expect("a.one.test", "")

	ca.RefuseOrders(time.Hour)
	other.expect("three.test", acme.ProblemTypeRateLimited)
	ca.RefuseOrders(0)
	ca.ForbidByCAA("three.test", true)
	other.expect("three.test", acme.ProblemTypeCAA)
	if orders := ca.Orders(""); len(orders) != 4 || ca.RateLimited() != 3 || time.Until(orders[0].Leaf.NotAfter) < 89*24*time.Hour {
		t.Errorf("%d were limited, and the orders are %+v", ca.RateLimited(), orders)
	}
}

func TestFailedValidationsAreLimited(t *testing.T) {
	t.Parallel()
	nobody, err := harness.FreeAddr()
	must(t, err)
	dns := dnstest.New(t)
	dns.Set("shop.test", "A 127.0.0.1")
	c := newClient(t, acmetest.New(t, acmetest.Config{
		DNS: dns.Addr, HTTPPort: nobody.Port(), Limits: acmetest.Limits{Failures: acmetest.Limit{Count: 1, Per: time.Hour}},
	}))
	c.expect("shop.test", acme.ProblemTypeConnection)
	c.expect("shop.test", acme.ProblemTypeRateLimited)
}

func TestAnOrderExistsOnlyOnceTheCAHasActedAndIsThenGivenAgain(t *testing.T) {
	t.Parallel()
	ca := acmetest.New(t, acmetest.Config{})
	c := newClient(t, ca)
	for want, moment := range []acmetest.Moment{acmetest.Before, acmetest.After} {
		hold := ca.Hold("shop.test", acmetest.NewOrder, moment)
		ctx, leave := context.WithCancel(t.Context())
		go func() { <-hold.Reached(); leave() }()
		if _, err := c.order(ctx, "shop.test"); err == nil || len(ca.Orders("shop.test")) != want {
			t.Errorf("held %s: got %v, and the orders %+v", moment, err, ca.Orders("shop.test"))
		}
	}
	c.expect("shop.test", "")
	if orders := ca.Orders("shop.test"); len(orders) != 1 || orders[0].Leaf == nil {
		t.Errorf("the orders are %+v", orders)
	}
}
