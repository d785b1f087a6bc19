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

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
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
