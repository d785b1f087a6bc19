package admin_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	acme    = "tenants/acme"
	acmeWeb = acme + "/sites/web"
	shop    = acme + "/domains/shop.example.com"

	globex    = "tenants/globex"
	globexWeb = globex + "/sites/web"
)

// A client calls a server with one token, by gRPC or REST.
type client struct {
	pb.TenantServiceClient
	pb.SiteServiceClient
	pb.DomainServiceClient
	pb.TokenServiceClient
	pb.ChangeServiceClient
	pb.RulesServiceClient

	tb     testing.TB
	ctx    context.Context
	server *admintest.Server
	conn   *grpc.ClientConn
	web    *http.Client
	secret string
}

// start returns the operator of a server that has the tenants acme and globex,
// each with a site called web.
func start(tb testing.TB, options ...func(*admin.Config)) *client {
	tb.Helper()
	server := admintest.New(tb, options...)
	c := connect(tb, server, server.Operator)
	for _, id := range []string{"acme", "globex"} {
		must(c.CreateTenant(c.ctx, &pb.CreateTenantRequest{TenantId: id}))
		must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: "tenants/" + id, SiteId: "web", Site: site("https://app.example.net")}))
	}
	return c
}

func connect(tb testing.TB, server *admintest.Server, secret string) *client {
	tb.Helper()
	conn := must(grpc.NewClient(server.Addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	web := &http.Client{Transport: new(http.Transport)}
	tb.Cleanup(func() {
		conn.Close()
		web.CloseIdleConnections()
	})
	ctx := tb.Context()
	if secret != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+secret)
	}
	return &client{
		pb.NewTenantServiceClient(conn), pb.NewSiteServiceClient(conn), pb.NewDomainServiceClient(conn),
		pb.NewTokenServiceClient(conn), pb.NewChangeServiceClient(conn), pb.NewRulesServiceClient(conn),
		tb, ctx, server, conn, web, secret,
	}
}

// as returns a client with a new token that c creates.
func (c *client) as(token *pb.Token) *client {
	return connect(c.tb, c.server, must(c.CreateToken(c.ctx, &pb.CreateTokenRequest{Token: token})).GetSecret())
}

func (c *client) asTenant(name string) *client {
	return c.as(&pb.Token{Role: pb.Token_TENANT, Tenant: name})
}

func (c *client) asProvisioner() *client { return c.as(&pb.Token{Role: pb.Token_PROVISIONER}) }

func (c *client) addDomain(tenant, host string, d *pb.Domain) (*pb.Domain, error) {
	return c.CreateDomain(c.ctx, &pb.CreateDomainRequest{Parent: tenant, DomainId: host, Domain: d})
}

func (c *client) domain(name string) (*pb.Domain, error) {
	return c.GetDomain(c.ctx, &pb.GetDomainRequest{Name: name})
}

func (c *client) editDomain(d *pb.Domain, paths ...string) (*pb.Domain, error) {
	return c.UpdateDomain(c.ctx, &pb.UpdateDomainRequest{Domain: d, UpdateMask: mask(paths...)})
}

func (c *client) editSite(s *pb.Site, paths ...string) (*pb.Site, error) {
	return c.UpdateSite(c.ctx, &pb.UpdateSiteRequest{Site: s, UpdateMask: mask(paths...)})
}

func (c *client) editTenant(t *pb.Tenant, paths ...string) (*pb.Tenant, error) {
	return c.UpdateTenant(c.ctx, &pb.UpdateTenantRequest{Tenant: t, UpdateMask: mask(paths...)})
}

func (c *client) revision() int64 {
	return must(c.server.Store.Etcd.Get(c.tb.Context(), "/")).Header.GetRevision()
}

// writesNothing fails the test if etcd changes while fn runs.
func (c *client) writesNothing(fn func()) {
	c.tb.Helper()
	before := c.revision()
	fn()
	if after := c.revision(); after != before {
		c.tb.Errorf("etcd went from revision %d to %d, want no write", before, after)
	}
}

// A response is a REST reply.
type response struct {
	code   int
	header http.Header
	body   string
}

// rest sends a request such as "GET /v1/tenants", labelled as curl -d labels it.
func (c *client) rest(line, body string) response {
	method, path, _ := strings.Cut(line, " ")
	req := must(http.NewRequestWithContext(c.tb.Context(), method, "http://"+c.server.Addr+path, strings.NewReader(body)))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.secret != "" {
		req.Header.Set("Authorization", "Bearer "+c.secret)
	}
	resp, err := c.web.Do(req)
	if err != nil {
		c.tb.Fatal(err)
	}
	defer resp.Body.Close()
	return response{resp.StatusCode, resp.Header, string(must(io.ReadAll(resp.Body)))}
}

// err returns the status in the body, or nil if the request succeeded.
func (r response) err() error {
	if r.code == http.StatusOK {
		return nil
	}
	s := new(spb.Status)
	check(protojson.Unmarshal([]byte(r.body), s))
	return status.ErrorProto(s)
}

func (r response) object() (fields map[string]any) {
	check(r.err())
	check(json.Unmarshal([]byte(r.body), &fields))
	return fields
}

func site(url string) *pb.Site {
	return &pb.Site{Config: &pb.SiteConfig{Origins: map[string]*pb.Origin{"app": {Url: url}}}}
}

func vouchedOn(site string) *pb.Domain { return &pb.Domain{Site: site, Vouched: true} }

func upload(pair certstest.Pair) *pb.CertificateUpload {
	return &pb.CertificateUpload{CertificatePem: pair.ChainPEM, PrivateKeyPem: pair.KeyPEM}
}

func pairFor(tb testing.TB, names ...string) certstest.Pair {
	tb.Helper()
	return certstest.SelfSigned(tb, certstest.Spec{Names: names})
}

func mask(paths ...string) *fieldmaskpb.FieldMask { return &fieldmaskpb.FieldMask{Paths: paths} }

// names returns the names of resources, sorted.
func names[M interface{ GetName() string }](resources []M) (sorted []string) {
	for _, m := range resources {
		sorted = append(sorted, m.GetName())
	}
	slices.Sort(sorted)
	return sorted
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

func equal[T any](tb testing.TB, got, want T, options ...cmp.Option) {
	tb.Helper()
	if diff := cmp.Diff(want, got, append(options, protocmp.Transform())...); diff != "" {
		tb.Errorf("(-want +got):\n%s", diff)
	}
}

// unstamped ignores the fields of m that differ from run to run.
func unstamped(m proto.Message) cmp.Option {
	return protocmp.IgnoreFields(m, "uid", "create_time", "update_time", "etag", "change_token")
}

func contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q lacks %q", text, part)
		}
	}
}

func detail[T proto.Message](err error) (none T) {
	for _, d := range status.Convert(err).Details() {
		if d, ok := d.(T); ok {
			return d
		}
	}
	return none
}

// fails checks an error's code and reason, and that its message has all of parts.
func fails(tb testing.TB, err error, code codes.Code, reason string, parts ...string) {
	tb.Helper()
	info := detail[*errdetails.ErrorInfo](err)
	if status.Code(err) != code || info.GetReason() != reason || info.GetDomain() != "shingle" {
		tb.Errorf("got %v with reason %q, want %v with reason %q", err, info.GetReason(), code, reason)
		return
	}
	contains(tb, status.Convert(err).Message(), parts...)
}

// invalid checks that exactly these fields were refused, and that the message names them.
func invalid(tb testing.TB, err error, fields ...string) {
	tb.Helper()
	fails(tb, err, codes.InvalidArgument, "INVALID_FIELD", fields...)
	var got []string
	for _, v := range detail[*errdetails.BadRequest](err).GetFieldViolations() {
		got = append(got, v.GetField())
	}
	equal(tb, got, fields)
}
