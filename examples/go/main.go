// This example is a platform's back end. It adds a customer's domain, shows the DNS
// records that the customer must set, and waits until the domain is served.
//
//	go run ./examples/go acme shop.example.com https://app.example.net
//
// It reads the API's URL from SHINGLE_API and a provisioner's token from SHINGLE_TOKEN.
// Each write creates or updates, so it is safe to run again.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: TENANT HOSTNAME ORIGIN_URL")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(tenant, hostname, origin string) error {
	conn, err := dial(os.Getenv("SHINGLE_API"))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(context.Background(), "authorization", "Bearer "+os.Getenv("SHINGLE_TOKEN"))
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()

	domain, err := addDomain(ctx, conn, "tenants/"+tenant, hostname, origin)
	if err != nil {
		return err
	}
	for _, r := range domain.GetDnsRecords() {
		if !r.GetOptional() {
			fmt.Println("Set this record:", r.GetName(), r.GetType(), r.GetValue())
		}
	}
	if err := awaitServed(ctx, conn, domain); err != nil {
		return err
	}
	fmt.Printf("https://%s/ is served\n", domain.GetHostname())
	return nil
}

func dial(url string) (*grpc.ClientConn, error) {
	scheme, addr, _ := strings.Cut(url, "://")
	switch scheme {
	case "https":
		return grpc.NewClient(addr, grpc.WithTransportCredentials(credentials.NewTLS(nil)))
	case "http":
		return grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	}
	return nil, fmt.Errorf("SHINGLE_API is %q; want a URL, such as http://127.0.0.1:7700", url)
}

// addDomain gives a tenant a site with one origin, and a domain that the site serves.
func addDomain(ctx context.Context, conn *grpc.ClientConn, tenant, hostname, origin string) (*shinglev1.Domain, error) {
	_, err := shinglev1.NewTenantServiceClient(conn).UpdateTenant(ctx, &shinglev1.UpdateTenantRequest{
		Tenant:       &shinglev1.Tenant{Name: tenant},
		AllowMissing: true,
	})
	if err != nil {
		return nil, fmt.Errorf("write the tenant: %w", err)
	}
	site, err := shinglev1.NewSiteServiceClient(conn).UpdateSite(ctx, &shinglev1.UpdateSiteRequest{
		Site: &shinglev1.Site{
			Name:   tenant + "/sites/web",
			Config: &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"app": {Url: origin}}},
		},
		AllowMissing: true,
	})
	if err != nil {
		return nil, fmt.Errorf("write the site: %w", err)
	}
	domain, err := shinglev1.NewDomainServiceClient(conn).UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{
		Domain:       &shinglev1.Domain{Name: tenant + "/domains/" + hostname, Site: site.GetName()},
		AllowMissing: true,
	})
	if err != nil {
		return nil, fmt.Errorf("write the domain: %w", err)
	}
	return domain, nil
}

// awaitServed shows what holds a domain up, until it has its proof and certificate and
// every Envoy would serve it. A back end with many domains follows their events instead.
func awaitServed(ctx context.Context, conn *grpc.ClientConn, domain *shinglev1.Domain) (err error) {
	for shown := ""; domain.GetState() != shinglev1.Domain_ACTIVE; {
		if problems := domain.GetProblems(); len(problems) > 0 && problems[0].GetMessage() != shown {
			shown = problems[0].GetMessage()
			fmt.Println("Waiting:", shown)
		}
		time.Sleep(time.Second)
		domain, err = shinglev1.NewDomainServiceClient(conn).GetDomain(ctx, &shinglev1.GetDomainRequest{Name: domain.GetName()})
		if err != nil {
			return fmt.Errorf("read the domain: %w", err)
		}
	}
	_, err = shinglev1.NewChangeServiceClient(conn).WaitForChange(ctx, &shinglev1.WaitForChangeRequest{ChangeToken: domain.GetChangeToken()})
	if err != nil {
		return fmt.Errorf("wait for the Envoys: %w", err)
	}
	return nil
}
