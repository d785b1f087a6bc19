package harness

import (
	"cmp"
	"context"
	"net/netip"
	"os/exec"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// ReadyLine is what a shard logs once it can serve.
const ReadyLine = "msg=ready"

// A Shard is how to run `shingle shard`, with a local CA and origins on loopback.
type Shard struct {
	Binary, Etcd, KeyFile, Dir string
	// Those of these that are zero are chosen by the first Start.
	API, XDS, Link, Metrics netip.AddrPort
	LogLevel                string
	// Origins is the range that they may be in, if not all of 127.0.0.0/8.
	Origins string
	// Flags come last, and so overrule the others.
	Flags []string
}

// Start starts the shard, and does not wait for it.
func (s *Shard) Start() (*Process, error) {
	for _, addr := range []*netip.AddrPort{&s.API, &s.XDS, &s.Link, &s.Metrics} {
		if !addr.IsValid() {
			var err error
			*addr, err = FreeAddr()
			if err != nil {
				return nil, err
			}
		}
	}
	return Start(exec.Command(s.Binary, append([]string{
		"shard", "--etcd", s.Etcd, "--key-file", s.KeyFile, "--data", s.Dir,
		"--api-addr", s.API.String(), "--xds-addr", s.XDS.String(), "--link-addr", s.Link.String(),
		"--issuer", "local", "--allow-origins", cmp.Or(s.Origins, "127.0.0.0/8"), "--metrics-addr", s.Metrics.String(), "--log-level", s.LogLevel,
	}, s.Flags...)...))
}

// An API is a client of the admin API.
type API struct {
	shinglev1.TenantServiceClient
	shinglev1.SiteServiceClient
	shinglev1.DomainServiceClient
	shinglev1.ChangeServiceClient
	shinglev1.ClusterServiceClient
	shinglev1.TransferServiceClient
	shinglev1.ExplainServiceClient
	shinglev1.RulesServiceClient
	shinglev1.UsageServiceClient
	*grpc.ClientConn
}

// DialAPI returns a client that presents token, in plaintext unless the options have
// credentials. The caller closes it.
func DialAPI(addr netip.AddrPort, token string, options ...grpc.DialOption) (*API, error) {
	authorize := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		return invoke(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), method, req, reply, cc, opts...)
	}
	conn, err := grpc.NewClient(addr.String(), append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(authorize), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
	}, options...)...)
	if err != nil {
		return nil, err
	}
	return &API{
		shinglev1.NewTenantServiceClient(conn),
		shinglev1.NewSiteServiceClient(conn),
		shinglev1.NewDomainServiceClient(conn),
		shinglev1.NewChangeServiceClient(conn),
		shinglev1.NewClusterServiceClient(conn),
		shinglev1.NewTransferServiceClient(conn),
		shinglev1.NewExplainServiceClient(conn),
		shinglev1.NewRulesServiceClient(conn),
		shinglev1.NewUsageServiceClient(conn),
		conn,
	}, nil
}

// Wait waits for a write to take effect.
func (a *API) Wait(ctx context.Context, written interface{ GetChangeToken() string }) error {
	_, err := a.WaitForChange(ctx, &shinglev1.WaitForChangeRequest{ChangeToken: written.GetChangeToken()})
	return err
}
