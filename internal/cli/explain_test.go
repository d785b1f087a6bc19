package cli

import (
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

func TestExplain(t *testing.T) {
	sh, _ := online(t)
	sh.ok("site put acme/web -f", tempFile(t, `
origins:
  stable: {url: "https://app.example.net", backup_urls: ["https://standby.example.net"]}
  canary: {url: "https://canary.example.net"}
routes:
  - {match: {exact: /robots.txt}, respond: {}}
  - {match: {methods: [GET, HEAD]}, origin: stable}
  - {match: {headers: [{name: x-beta, exact: "1,2", negate: true}]}, origin: stable}
  - {match: {query: [{name: v, present: true}]}, origin: stable}
  - match: {prefix: /api/}
    split: [{origin: stable, weight: 9}, {origin: canary, weight: 1}]
    rewrite: {prefix: /}
`))
	pair := certstest.SelfSigned(t, certstest.Spec{Names: []string{"*.example.com"}})
	sh.ok("domain add *.example.com --site acme/web --verified --cert", tempFile(t, pair.ChainPEM+pair.KeyPEM))
	version := sh.site("site get acme/web").GetVersion()

	equal(t, sh.ok("explain http://shop.example.com/x/../api/cart?id=1 -X post -H x-beta:1 -H X-Beta:2"), strings.NewReplacer(
		"ISSUER", pair.Cert.Issuer.String(), "END", pair.Cert.NotAfter.Format(time.RFC3339), "VERSION", number(version),
	).Replace(`First:        308, a redirect to https://shop.example.com/api/cart?id=1
Request:      POST https://shop.example.com/api/cart?id=1
Answer:       forwarded to origin canary or stable
Domain:       *.example.com of tenant acme, active
Certificate:  uploaded, for *.example.com
              from ISSUER, until END
Site:         acme/web, version VERSION
Routes:       routes[0] is skipped: the path is not "/robots.txt"
              routes[1] is skipped: the method is not GET or HEAD
              routes[2] is skipped: header x-beta is "1,2"
              routes[3] is skipped: query parameter v is missing
              routes[4] matches
Origin:       canary (10%) at https://canary.example.net
                gets /cart?id=1 with Host shop.example.com
              stable (90%) at https://app.example.net, or else https://standby.example.net
                gets /cart?id=1 with Host shop.example.com
Held by:      envoy-1
Notes:        Envoy normalises the path /x/../api/cart to /api/cart
`))
	equal(t, decode(t, sh.ok("explain shop.example.com/robots.txt -o json"), new(shinglev1.Explanation)).GetStatus(), 200)
	equal(t, sh.as("acme").ok("explain other.test"), "Request:  GET https://other.test/\nAnswer:   no domain of tenant acme serves this name\n")
	sh.fails(exitUsage, "--header: give it as 'NAME: VALUE'", "explain shop.example.com -H beta")
	sh.fails(exitUsage, `url: has no hostname; give a URL such as "https://shop.example.com/cart"`, "explain /cart")
}
