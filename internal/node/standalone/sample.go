package standalone

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	sampleTenant = "tenants/sample"
	sampleSite   = sampleTenant + "/sites/hello"
	sampleDomain = "hello.sample.localhost"
)

// addSample starts an origin, and has the sample domain served by it.
func (d *deployment) addSample(ctx context.Context, token string) (stop func(), err error) {
	l, err := net.Listen("tcp", AnyPort.String())
	if err != nil {
		return nil, err
	}
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintf(w, "Hello from %s, which Envoy loaded when you first asked for it.\n", r.Host)
	})}
	go server.Serve(l) //nolint:errcheck // It ends only when it is closed.
	stop = func() { server.Close() }

	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), time.Minute)
	defer cancel()
	d.sampleOrigin = "http://" + l.Addr().String()
	if err := d.putSample(ctx); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// putSample makes the calls that a platform's back end would.
func (d *deployment) putSample(ctx context.Context) error {
	conn, err := grpc.NewClient(d.API.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()

	_, err = shinglev1.NewTenantServiceClient(conn).GetTenant(ctx, &shinglev1.GetTenantRequest{Name: sampleTenant})
	first := status.Code(err) == codes.NotFound
	_, err = shinglev1.NewTenantServiceClient(conn).UpdateTenant(ctx, &shinglev1.UpdateTenantRequest{
		Tenant:       &shinglev1.Tenant{Name: sampleTenant, DisplayName: "Sample"},
		AllowMissing: true,
	})
	if err != nil {
		return err
	}
	site, err := shinglev1.NewSiteServiceClient(conn).UpdateSite(ctx, &shinglev1.UpdateSiteRequest{
		Site: &shinglev1.Site{
			Name:   sampleSite,
			Config: &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: d.sampleOrigin}}},
		},
		UpdateMask:   &fieldmaskpb.FieldMask{Paths: []string{"config"}},
		AllowMissing: true,
	})
	if err != nil {
		return err
	}
	domains := shinglev1.NewDomainServiceClient(conn)
	if first { // after that they are the user's to change
		if err := addOtherStates(ctx, domains); err != nil {
			return err
		}
	}
	domain, err := domains.UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{
		Domain:       &shinglev1.Domain{Name: sampleTenant + "/domains/" + sampleDomain, Site: sampleSite, Vouched: true},
		AllowMissing: true,
	})
	for err == nil && domain.GetState() != shinglev1.Domain_ACTIVE {
		time.Sleep(5 * time.Millisecond) // its certificate is being issued
		domain, err = domains.GetDomain(ctx, &shinglev1.GetDomainRequest{Name: domain.GetName()})
	}
	for _, change := range []string{site.GetChangeToken(), domain.GetChangeToken()} {
		if err == nil {
			_, err = shinglev1.NewChangeServiceClient(conn).WaitForChange(ctx, &shinglev1.WaitForChangeRequest{ChangeToken: change})
		}
	}
	return err
}

// addOtherStates gives the console something to show: a redirect, a claim with no proof, an upload near its end, and a deleted domain.
func addOtherStates(ctx context.Context, domains shinglev1.DomainServiceClient) error {
	const ending, deleted = "expiring.sample.localhost", "deleted.sample.localhost"
	issued := time.Now().AddDate(0, 0, -80)
	ca, err := certs.NewCA("Sample", issued)
	if err != nil {
		return err
	}
	old, err := ca.Issue(issued, 90*24*time.Hour, hostname.MustParse(ending))
	if err != nil {
		return err
	}
	upload := &shinglev1.CertificateUpload{CertificatePem: string(old.ChainPEM()), PrivateKeyPem: string(old.KeyPEM())}
	_, err = domains.BatchCreateDomains(ctx, &shinglev1.BatchCreateDomainsRequest{Parent: sampleTenant, Requests: []*shinglev1.CreateDomainRequest{
		{DomainId: "www.sample.localhost", Domain: &shinglev1.Domain{Redirect: &shinglev1.DomainRedirect{Hostname: sampleDomain}, Vouched: true}},
		{DomainId: "pending.sample.localhost", Domain: &shinglev1.Domain{Site: sampleSite}},
		{DomainId: ending, Domain: &shinglev1.Domain{Site: sampleSite, Vouched: true, CertificateUpload: upload}},
		{DomainId: deleted, Domain: &shinglev1.Domain{Site: sampleSite, Vouched: true}},
	}})
	if err == nil {
		_, err = domains.DeleteDomain(ctx, &shinglev1.DeleteDomainRequest{Name: sampleTenant + "/domains/" + deleted})
	}
	return err
}
