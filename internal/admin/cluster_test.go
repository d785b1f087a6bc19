package admin_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

func (c *client) cluster() (*pb.Cluster, error) {
	return pb.NewClusterServiceClient(c.conn).GetCluster(c.ctx, new(pb.GetClusterRequest))
}

func TestClusterIsShownToTheOperatorAlone(t *testing.T) {
	operator := start(t)
	equal(t, must(operator.cluster()), admintest.Cluster{}.Describe())
	equal[any](t, operator.rest("GET /v1/cluster", "").object()["unheld_partition_count"], 24.0)
	equal[any](t, operator.rest("GET /v1/cluster:locate?hostname=*.Example.COM.", "").object()["hostname"], "*.example.com")
	invalid(t, operator.rest("GET /v1/cluster:locate?hostname=a..b", "").err(), "hostname")
	equal(t, len(operator.rest("POST /v1/cluster:dismiss", `{"id": "b"}`).object()["dismissed"].([]any)), 2)
	fails(t, operator.rest("POST /v1/cluster:dismiss", `{"id": "a"}`).err(), codes.NotFound, "NOT_FOUND")
	invalid(t, operator.rest("POST /v1/cluster:dismiss", `{}`).err(), "id")

	for _, c := range []*client{operator.asProvisioner(), operator.asTenant(acme)} {
		fails(t, errOf(c.cluster()), codes.PermissionDenied, "WRONG_ROLE")
		fails(t, c.rest("POST /v1/cluster:dismiss", `{"id": "b"}`).err(), codes.PermissionDenied, "WRONG_ROLE")
		fails(t, c.rest("GET /v1/cluster:locate?hostname=example.com", "").err(), codes.PermissionDenied, "WRONG_ROLE")
	}
}

func TestClusterIsShownToARecentOperatorWhileEtcdIsDown(t *testing.T) {
	first := start(t)
	etcd := relaytest.New(t, first.server.Store.Listen(t))
	server := first.server.Replica(t, func(c *admin.Config) { c.Store = first.server.Store.Via(t, etcd.Addr()) })
	operator := connect(t, server, first.secret)
	revoked, provisioner := operator.as(&pb.Token{Role: pb.Token_OPERATOR}), operator.asProvisioner()
	must(provisioner.GetTenant(provisioner.ctx, &pb.GetTenantRequest{Name: acme}))
	must(revoked.DeleteToken(revoked.ctx, &pb.DeleteTokenRequest{Name: "tokens/self"}))
	stranger := connect(t, server, first.as(&pb.Token{Role: pb.Token_OPERATOR}).secret)

	etcd.Cut()
	equal(t, must(operator.cluster()), admintest.Cluster{}.Describe())
	refusals := make(chan error)
	go func() { refusals <- errOf(operator.GetTenant(operator.ctx, &pb.GetTenantRequest{Name: acme})) }()
	for _, c := range []*client{revoked, provisioner, stranger} {
		go func() { refusals <- errOf(c.cluster()) }()
	}
	for range 4 {
		fails(t, <-refusals, codes.Unavailable, "STORE_UNAVAILABLE")
	}
}
