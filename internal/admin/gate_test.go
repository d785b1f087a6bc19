package admin

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// signedIn returns the context of a call whose token the store has confirmed.
func signedIn(t *testing.T, s *server, method string, token *model.Token) context.Context {
	t.Helper()
	ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "Bearer secret"))
	c := &call{server: s, caller: auth.Caller{Token: token}, signedIn: time.Now().Add(time.Hour)}
	c.ticket, _ = s.limiter.Issue(httptest.NewRequest(http.MethodPost, method, nil))
	return context.WithValue(ctx, callKey{}, c)
}

func TestAMethodThatChecksNothingIsSafeFromAViewer(t *testing.T) {
	s := newServer(t.Context(), Config{Store: storetest.New(t).Store, Log: slog.New(slog.DiscardHandler)})
	invoke := func(method string, fn func(*call) error) (any, error) {
		ctx := signedIn(t, s, method, &model.Token{Role: pb.Token_VIEWER})
		return s.interceptUnary(ctx, new(pb.ListTenantsRequest), &grpc.UnaryServerInfo{FullMethod: method}, func(ctx context.Context, _ any) (any, error) {
			return &pb.Token{Secret: "open sesame"}, fn(callOf(ctx))
		})
	}
	const read = pb.TenantService_ListTenants_FullMethodName
	nothing := func(*call) error { return nil }
	if _, err := invoke("/shingle.v1.TenantService/Careless", nothing); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a method that is not declared a read gave %v", err)
	}
	if _, err := invoke(read, func(c *call) error { return c.work.Write(false, func(*store.Tx) error { return nil }) }); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a read that writes gave %v", err)
	}
	if reply, err := invoke(read, nothing); err != nil || reply.(*pb.Token).GetSecret() != "(hidden)" {
		t.Errorf("a read that returns a secret gave %v and error %v", reply, err)
	}
}

func TestAMethodThatChecksNothingGivesNothingAway(t *testing.T) {
	s := newServer(t.Context(), Config{Log: slog.New(slog.DiscardHandler)})
	const tenants = "/shingle.v1.TenantService/Careless"
	for _, tt := range []struct {
		name, method string
		req          proto.Message
		reaches      string // the tenant whose name the method reads, and then forgets to act on
		runs         bool
		want         codes.Code
	}{
		{"its own tenant", tenants, &pb.GetTenantRequest{Name: "tenants/acme"}, "acme", true, codes.OK},
		{"a new service", "/shingle.v1.NewService/Careless", new(pb.ListTenantsRequest), "acme", false, codes.PermissionDenied},
		{"another's name", tenants, &pb.GetSiteRequest{Name: "tenants/globex/sites/web"}, "acme", false, codes.PermissionDenied},
		{"another's parent", tenants, &pb.ListSitesRequest{Parent: "tenants/globex"}, "acme", false, codes.PermissionDenied},
		{"another's resource", tenants, &pb.UpdateTenantRequest{Tenant: &pb.Tenant{Name: "tenants/globex"}}, "acme", false, codes.PermissionDenied},
		{"a denial that is forgotten", tenants, new(pb.ListTenantsRequest), "globex", true, codes.PermissionDenied},
	} {
		t.Run(tt.name, func(t *testing.T) {
			ctx := signedIn(t, s, tt.method, &model.Token{Role: pb.Token_TENANT, Tenant: "acme"})
			ran := false
			reply, err := s.interceptUnary(ctx, tt.req, &grpc.UnaryServerInfo{FullMethod: tt.method}, func(ctx context.Context, _ any) (any, error) {
				ran = true
				return &pb.Tenant{Name: callOf(ctx).check.TenantName("name", "tenants/"+tt.reaches)}, nil
			})
			if status.Code(err) != tt.want || ran != tt.runs || (reply != nil) != (err == nil) {
				t.Errorf("got %v and error %v; the method ran: %v", reply, err, ran)
			}
		})
	}
}
