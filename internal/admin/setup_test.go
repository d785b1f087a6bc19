package admin_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/admin/setuppage"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

// A setupClient is one of a server that has set-up pages.
type setupClient struct {
	*client
	dns   *dnstest.Server
	clock *admintest.Clock
	pages string
	web   *http.Client
}

func startSetup(t *testing.T) *setupClient {
	t.Helper()
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	s := &setupClient{dns: dnstest.New(t), clock: new(admintest.Clock), pages: "http://" + l.Addr().String(), web: &http.Client{Transport: new(http.Transport)}}
	var config admin.Config
	s.client = start(t, admintest.Checking(t, s.dns, firstEdge), s.clock.Attach, func(c *admin.Config) {
		c.Setup = setuppage.Settings{Listener: l, URL: s.pages + "/connect", Brand: &pb.Brand{DisplayName: "Platform"}}
		config = *c
	})
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- admin.ServeSetup(ctx, config) }()
	t.Cleanup(func() {
		stop()
		check(<-served)
		s.web.CloseIdleConnections()
	})
	s.dns.Set("*.edge.platform.test", "A 127.0.0.1")
	return s
}

func (c *client) setupLink(req *pb.CreateSetupLinkRequest) (*pb.SetupLink, error) {
	return pb.NewSetupServiceClient(c.conn).CreateSetupLink(c.ctx, req)
}

func (s *setupClient) linkTo(name string) string {
	return must(s.setupLink(&pb.CreateSetupLinkRequest{Name: name})).GetUrl()
}

type setupPage struct {
	status      int
	header      http.Header
	body, state string
}

func (s *setupClient) open(method, url string) setupPage {
	reply, err := s.web.Do(must(http.NewRequestWithContext(s.ctx, method, url, nil)))
	check(err)
	defer reply.Body.Close()
	p := setupPage{status: reply.StatusCode, header: reply.Header, body: string(must(io.ReadAll(reply.Body)))}
	if m := regexp.MustCompile(`<main data-state="(\w+)"`).FindStringSubmatch(p.body); m != nil {
		p.state = m[1]
	}
	return p
}

func TestASetupLinkIsRefusedWithItsCause(t *testing.T) {
	s := startSetup(t)
	must(s.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	apex := must(s.addDomain(acme, "example.com", &pb.Domain{Site: acmeWeb})).GetName()

	invalid(t, errOf(s.setupLink(&pb.CreateSetupLinkRequest{
		Name: shop, WithWww: true, Ttl: durationpb.New(31 * 24 * time.Hour), EmbedOrigins: []string{"https://a.example; script-src *"},
		Brand: &pb.Brand{DisplayName: "a\nb", LogoUrl: "javascript:alert(1)", Color: "red"},
	})), "with_www", "ttl", "brand.display_name", "brand.logo_url", "brand.color", "embed_origins[0]")
	fails(t, errOf(s.setupLink(&pb.CreateSetupLinkRequest{Name: apex, WithWww: true})), codes.NotFound, "NOT_FOUND", "www.example.com")
	fails(t, errOf(s.asTenant(acme).setupLink(&pb.CreateSetupLinkRequest{Name: shop, Brand: &pb.Brand{DisplayName: "A bank"}})), codes.PermissionDenied, "WRONG_ROLE")
	fails(t, errOf(s.asTenant(globex).setupLink(&pb.CreateSetupLinkRequest{Name: shop})), codes.PermissionDenied, "WRONG_TENANT")

	fails(t, errOf(s.asViewer().setupLink(&pb.CreateSetupLinkRequest{Name: shop})), codes.PermissionDenied, "WRONG_ROLE")

	unchecked, pageless := connect(t, s.server.Replica(t), s.secret), connect(t, s.server.Replica(t, admintest.Checking(t, s.dns, firstEdge)), s.secret)
	fails(t, errOf(unchecked.setupLink(&pb.CreateSetupLinkRequest{Name: shop})), codes.FailedPrecondition, "CHECKS_OFF")
	fails(t, errOf(pageless.setupLink(&pb.CreateSetupLinkRequest{Name: shop})), codes.FailedPrecondition, "SETUP_OFF")

	www := must(s.addDomain(acme, "www.example.com", &pb.Domain{Site: acmeWeb})).GetName()
	tenant := s.asTenant(acme)
	s.writesNothing(func() {
		equal(t, must(tenant.setupLink(&pb.CreateSetupLinkRequest{Name: www, WithWww: true})).GetHostnames(), []string{"example.com", "www.example.com"})
	})
}

func TestASetupPageRevealsNothingElseAndEndsWithItsDomain(t *testing.T) {
	s := startSetup(t)
	add := func() {
		must(s.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb, Metadata: map[string]string{"plan": "platinum"}}))
	}
	add()
	link := s.linkTo(shop)
	p := s.open(http.MethodPost, link)
	contains(t, p.body, "Connect shop.example.com", "Platform", "does not point anywhere yet")
	contains(t, p.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	if found := regexp.MustCompile(`tenants/|\bacme\b[^-.]|platinum|Shingle`).FindString(p.body + link); found != "" {
		t.Errorf("the page or its link has %q", found)
	}
	for _, url := range []string{s.pages + "/v1/tenants", s.pages + "/console/", s.pages + "/openapi.yaml", s.pages, link[:len(link)-4], link[:len(link)-8] + "AAAAAAAA"} {
		equal(t, s.open(http.MethodGet, url).state, "invalid")
	}
	equal(t, s.open(http.MethodDelete, link).status, http.StatusMethodNotAllowed)

	ended := func(link string) string {
		t.Helper()
		p := s.open(http.MethodPost, link+"?part")
		equal(t, p.status, http.StatusGone)
		return p.body
	}
	must(s.DeleteDomain(s.ctx, &pb.DeleteDomainRequest{Name: shop}))
	deleted := ended(link)
	add()
	asked := s.dns.Asked("shop.example.com")
	equal(t, ended(link), deleted)
	equal(t, s.dns.Asked("shop.example.com"), asked)

	link = s.linkTo(shop)
	s.clock.Advance(7*24*time.Hour - time.Minute)
	equal(t, s.open(http.MethodGet, link).status, http.StatusOK)
	s.clock.Advance(time.Minute)
	equal(t, ended(link), deleted)
}

func TestASetupPageSaysLiveOnlyWhenThatIsTrue(t *testing.T) {
	s := startSetup(t)
	d := must(s.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb, Vouched: true, CertificateUpload: upload(pairFor(t, "shop.example.com"))}))
	equal(t, d.GetState(), pb.Domain_ACTIVE) // and it has no problems, as nothing has checked it
	link := s.linkTo(shop)
	state := func() string {
		s.clock.Advance(time.Minute)
		return s.open(http.MethodPost, link).state
	}
	equal(t, state(), "records")

	s.dns.Set("shop.example.com", "CNAME "+d.GetDnsRecords()[0].GetValue())
	s.server.Changes.Set(&model.LagError{Envoys: []string{"slow"}})
	equal(t, state(), "finishing")
	s.server.Changes.Set(nil)
	equal(t, state(), "live")

	must(s.editTenant(&pb.Tenant{Name: acme, Suspended: true}, "suspended"))
	equal(t, state(), "finishing")
	must(s.editTenant(&pb.Tenant{Name: acme}, "suspended"))
	s.dns.Fail("shop.example.com")
	equal(t, state(), "records")
	s.dns.Set("shop.example.com", "CNAME "+d.GetDnsRecords()[0].GetValue())
	equal(t, state(), "live")
	s.server.RejectDomain(t, "shop.example.com", &model.Rejection{Reason: "a secret reason"})
	if p := s.open(http.MethodGet, link); p.state != "finishing" || strings.Contains(p.body, "secret") {
		t.Errorf("the page of a domain that an Envoy has rejected is:\n%s", p.body)
	}
}

func TestSetupPagesAreRateLimitedWithoutShuttingOutOthers(t *testing.T) {
	s := startSetup(t)
	must(s.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	other := s.linkTo(must(s.addDomain(acme, "blog.example.com", &pb.Domain{Site: acmeWeb})).GetName())
	admitted := func(url string) (n int) {
		for ; n < 200; n++ {
			if p := s.open(http.MethodPost, url+"?part"); p.status == http.StatusTooManyRequests {
				equal(t, p.header.Get("Retry-After"), "1")
				break
			}
		}
		return n
	}
	equal(t, admitted(s.pages+"/guess"), 60)
	link := s.linkTo(shop)
	equal(t, admitted(link), 120)
	equal(t, admitted(s.linkTo(shop)), 0)
	equal(t, s.open(http.MethodPost, other).status, http.StatusOK)
	equal(t, s.dns.Asked("shop.example.com"), 10*s.dns.Asked("blog.example.com"))

	s.clock.Advance(time.Minute)
	equal(t, s.open(http.MethodGet, link).status, http.StatusOK)
}
