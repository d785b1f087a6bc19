package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

func TestOneTenantsMistakeReachesNoOther(t *testing.T) {
	r := newRig(t)

	// A site whose origin is its own domain.
	pair := r.issue("loop.acme.test")
	r.edit("loop", "origins: {app: {url: 'https://%s', tls: {server_name: loop.acme.test}}}", r.addr)
	r.run("domain add loop.acme.test --verified --wait --site acme/loop", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	r.expect("loop.acme.test", "502")

	// A path on which an origin that two tenants have drops its connections.
	const crashes = 8
	var arrived, visitors sync.WaitGroup
	arrived.Add(crashes)
	primary := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/crash" {
			arrived.Done()
			arrived.Wait()
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, "primary")
	}))
	defer primary.Close()
	file := writeFile(t, fmt.Sprintf("origins: {app: {url: %q, backup_urls: [%q]}}", primary.URL, newOrigin(t, "backup").URL))
	for _, tenant := range []string{"acme", "bystander"} {
		r.run("site put "+tenant+"/pair -f", file)
		r.serve(tenant+"/pair", "pair."+tenant+".test")
		r.expect("pair."+tenant+".test", "primary")
	}
	b := r.open("pair.acme.test", http2)
	for range crashes {
		visitors.Go(func() { b.answers("503", "POST /crash") })
	}
	visitors.Wait()
	eventually(t, "acme fails over", func() bool { return r.visit("pair.acme.test") == "backup" })
	r.expect("pair.bystander.test", "primary")
}
