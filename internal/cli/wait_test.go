package cli

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model"
)

type waiterFunc func(context.Context) error

func (f waiterFunc) Wait(ctx context.Context, _ model.Change) error { return f(ctx) }

func waitingWith(f waiterFunc) func(*admin.Config) {
	return func(c *admin.Config) { c.Changes = f }
}

func TestWaitUsesTheWritesToken(t *testing.T) {
	sh, server := online(t)
	pair := certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{"shop.example.com"}})
	sh.ok("tenant create beta --wait --dry-run")
	want := []string{
		sh.tenant("tenant create beta --wait").GetChangeToken(),
		sh.tenant("tenant update beta --display-name Beta --wait").GetChangeToken(),
		sh.site("site put beta/web --origin https://app.example.net --wait").GetChangeToken(),
		sh.domain("domain add shop.example.com --site beta/web --verified --wait --cert", tempFile(t, pair.ChainPEM+pair.KeyPEM)).GetChangeToken(),
		sh.domain("domain update shop.example.com --verified=false --wait").GetChangeToken(),
		sh.domain("domain delete shop.example.com --purge --wait").GetChangeToken(),
		sh.site("site delete beta/web --wait").GetChangeToken(),
		sh.tenant("tenant delete beta --wait").GetChangeToken(),
	}
	var got []string
	for _, change := range server.Changes.Waited() {
		got = append(got, change.Token())
	}
	equal(t, got, want)
}

func TestWaitForADomainThatCannotBeServed(t *testing.T) {
	sh, server := online(t)
	for _, line := range []string{"domain add shop.example.com --site acme/web", "domain update shop.example.com --metadata a=b"} {
		r := sh.run(line + " --wait -o json")
		equal(t, r.code, exitUnconfirmed)
		equal(t, r.stderr, "shingle: the claim is stored, but is not served until it is verified; with an operator's or provisioner's token, "+
			"run `shingle domain update shop.example.com --tenant acme --verified`\n")
		equal(t, decode(t, r.stdout, new(shinglev1.Domain)).GetState(), shinglev1.Domain_PENDING_VERIFICATION)
	}
	r := sh.run("domain update shop.example.com --tenant acme --verified --wait --timeout 1s")
	equal(t, r.code, exitUnconfirmed)
	equal(t, r.stderr, "shingle: written, but not seen to take effect: the domain has no certificate after 1s (--timeout)\n")
	equal(t, len(server.Changes.Waited()), 0)
}

// A slowIssuer is an API whose one domain goes through a script of states.
type slowIssuer struct {
	shinglev1.UnimplementedDomainServiceServer
	shinglev1.UnimplementedChangeServiceServer
	states chan *shinglev1.Domain
	waited chan string
}

func (s slowIssuer) CreateDomain(context.Context, *shinglev1.CreateDomainRequest) (*shinglev1.Domain, error) {
	return <-s.states, nil
}

func (s slowIssuer) GetDomain(context.Context, *shinglev1.GetDomainRequest) (*shinglev1.Domain, error) {
	return <-s.states, nil
}

func (s slowIssuer) WaitForChange(_ context.Context, req *shinglev1.WaitForChangeRequest) (*shinglev1.WaitForChangeResponse, error) {
	s.waited <- req.GetChangeToken()
	return new(shinglev1.WaitForChangeResponse), nil
}

func TestWaitForACertificate(t *testing.T) {
	issuer := slowIssuer{states: make(chan *shinglev1.Domain, 3), waited: make(chan string, 1)}
	server := grpc.NewServer()
	shinglev1.RegisterDomainServiceServer(server, issuer)
	shinglev1.RegisterChangeServiceServer(server, issuer)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go server.Serve(l) //nolint:errcheck // a failure shows in the calls
	defer server.Stop()
	sh := offline(t)
	sh.api, sh.token = l.Addr().String(), "secret"

	const add, name = "domain add shop.example.com --tenant acme --site acme/web --verified --wait", "tenants/acme/domains/shop.example.com"
	pending := &shinglev1.Domain{Name: name, Uid: "1", State: shinglev1.Domain_PENDING_CERTIFICATE, ChangeToken: "claimed"}
	issuer.states <- pending
	issuer.states <- pending
	issuer.states <- &shinglev1.Domain{Name: name, Uid: "1", State: shinglev1.Domain_ACTIVE, ChangeToken: "issued"}
	equal(t, sh.domain(add).GetState(), shinglev1.Domain_ACTIVE)
	equal(t, <-issuer.waited, "issued")

	issuer.states <- pending
	issuer.states <- &shinglev1.Domain{Name: name, Uid: "2", State: shinglev1.Domain_ACTIVE}
	equal(t, sh.run(add).stderr, "shingle: written, but not seen to take effect: the domain was deleted meanwhile\n")
}

func TestWaitNamesWhoLags(t *testing.T) {
	sh, _ := online(t, waitingWith(func(ctx context.Context) error {
		<-ctx.Done()
		return &model.LagError{Envoys: []string{"edge-7"}}
	}))
	r := sh.run("tenant create beta --wait --timeout 2s")
	equal(t, r.code, exitUnconfirmed)
	contains(t, r.stdout, "beta")
	contains(t, r.stderr, "shingle: written, but not seen to take effect: ", "edge-7")
}

func TestWaitForARejectedChange(t *testing.T) {
	sh, server := online(t)
	server.Changes.Set(&model.RejectedError{Envoy: "edge-7", Reason: "bad regex"})
	r := sh.run("site delete acme/web --wait")
	equal(t, r.code, exitRejected)
	equal(t, r.stdout, "site acme/web deleted\n")
	contains(t, r.stderr, "bad regex")
}

func TestInterruptWhileWaiting(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	sh, _ := online(t, waitingWith(func(ctx context.Context) error {
		interrupt()
		<-ctx.Done()
		return ctx.Err()
	}))
	sh.ctx = ctx
	r := sh.run("tenant create beta --wait")
	equal(t, r.code, exitInterrupted)
	equal(t, r.stderr, "shingle: interrupted while waiting; the change is stored\n")
}

func TestAWaitSaysThatOpenRequestsGoOn(t *testing.T) {
	sh, _ := online(t)
	pair := certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{"shop.example.com"}})
	sh.ok("domain add shop.example.com --site acme/web --verified --cert", tempFile(t, pair.ChainPEM+pair.KeyPEM))
	sh.ok("site put acme/blog --origin https://blog.example.net")
	for _, line := range []string{
		"domain move shop.example.com --site acme/blog", "tenant suspend acme", "domain delete shop.example.com", "tenant delete acme --force",
	} {
		r := sh.run(line + " --wait")
		equal(t, r.code, 0)
		contains(t, r.stderr, "WebSockets that were already open go on", "--max-request-duration")
	}
}

func TestAWaitForASuspendedTenantsDomainEndsAtOnce(t *testing.T) {
	sh, _ := online(t)
	sh.ok("tenant suspend acme")
	r := sh.run("domain add shop.example.com --site acme/web --verified --wait")
	equal(t, r.code, exitUnconfirmed)
	contains(t, r.stderr, `tenant "acme" is suspended`)
}
