package admin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/shingle-proxy/shingle/api"
	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func TestRESTSpeaksProtoNamesAndAcceptsCamelCase(t *testing.T) {
	c := start(t)
	got := c.rest("POST /v1/tenants?tenantId=initech", `{"displayName": "Initech"}`).object()
	for _, stamp := range []string{"uid", "create_time", "update_time", "etag", "change_token", "dns_label", "delegation_uid"} {
		if got[stamp] == "" || got[stamp] == nil {
			t.Errorf("%s is %v", stamp, got[stamp])
		}
		delete(got, stamp)
	}
	equal(t, got, map[string]any{
		"name": "tenants/initech", "display_name": "Initech", "metadata": map[string]any{}, "site_count": 0.0, "domain_count": 0.0,
		"suspended": false, "suspended_status": 0.0, "route_count": 0.0, "origin_count": 0.0, "rule_bytes": 0.0,
		"effective_quota": map[string]any{
			"domains": 10000.0, "sites": 100.0, "routes": 2000.0, "origins": 200.0, "rule_bytes": 33554432.0, "writes_per_minute": 600.0, "calls_per_minute": 6000.0,
			"write_bytes_per_minute": float64(4 << 20), "event_bytes_per_day": float64(8 << 20),
		},
	})

	got = c.rest("PATCH /v1/tenants/initech?updateMask=displayName", `{"metadata": {"plan": "pro"}}`).object()
	equal(t, []any{got["display_name"], got["metadata"]}, []any{"", map[string]any{}})
}

func TestRESTOverHTTP2WithoutTLS(t *testing.T) {
	c := start(t)
	only := new(http.Protocols)
	only.SetUnencryptedHTTP2(true)
	c.web.Transport = &http.Transport{Protocols: only}
	equal(t, c.rest("GET /v1/"+acme, "").object()["name"], acme)
}

func TestRESTPathsTakeAnySpellingOfAHostname(t *testing.T) {
	c := start(t)
	body := `{"site": "` + acmeWeb + `", "vouched": true}`
	check(c.rest("POST /v1/tenants/acme/domains?domain_id=B%C3%BCcher.example", body).err())
	check(c.rest("POST /v1/tenants/acme/domains?domain_id=*.example.com", body).err())
	for path, want := range map[string]string{
		"acme/domains/b%C3%BCcher.example":    "xn--bcher-kva.example",
		"acme/domains/XN--BCHER-KVA.example.": "xn--bcher-kva.example",
		"acme/domains/*.example.com":          "*.example.com",
		"-/domains/%2A.Example.com":           "*.example.com",
	} {
		equal(t, c.rest("GET /v1/tenants/"+path, "").object()["hostname"], any(want))
	}
	invalid(t, c.rest("GET /v1/tenants/acme/domains/%FF.example.com", "").err(), "name")
}

func TestRESTPatchChangesTheFieldsInTheBody(t *testing.T) {
	c := start(t)
	must(c.editTenant(&pb.Tenant{Name: acme, DisplayName: "Acme", Metadata: map[string]string{"plan": "pro"}}))
	got := c.rest("PATCH /v1/"+acme, `{"display_name": ""}`).object()
	equal(t, []any{got["display_name"], got["metadata"]}, []any{"", map[string]any{"plan": "pro"}})
	c.writesNothing(func() {
		check(c.rest("PATCH /v1/"+acme, `{}`).err())
		check(c.rest("PATCH /v1/"+acme, ``).err())
	})
}

func TestRESTGetModifyPatch(t *testing.T) {
	operator := start(t)
	d := vouchedOn(acmeWeb)
	d.CertificateUpload = upload(pairFor(t, "shop.example.com"))
	want := must(operator.addDomain(acme, "shop.example.com", d))
	c := operator.asTenant(acme)

	for _, name := range []string{acme, acmeWeb, shop} {
		c.writesNothing(func() { check(c.rest("PATCH /v1/"+name, c.rest("GET /v1/"+name, "").body).err()) })
	}

	fields := c.rest("GET /v1/"+shop, "").object()
	fields["metadata"], fields["certificate_upload"] = map[string]string{"plan": "pro"}, nil
	body := string(must(json.Marshal(fields)))
	check(operator.rest("PATCH /v1/"+shop, body).err())
	want.Metadata = map[string]string{"plan": "pro"}
	equal(t, must(c.domain(shop)), want, unstamped(want))

	again := c.rest("PATCH /v1/"+shop, body)
	equal(t, again.code, http.StatusConflict)
	fails(t, again.err(), codes.Aborted, "STALE_ETAG")

	equal(t, c.rest("PATCH /v1/"+shop+"?update_mask=certificate_upload", "{}").object()["state"], "PENDING_CERTIFICATE")
}

func TestRESTRefusesWhatItCannotUnderstand(t *testing.T) {
	c := start(t)
	for _, tt := range []struct{ line, body, want string }{
		{"POST /v1/tenants?tenant_id=a", `{"colour": "red"}`, "tenant.colour: is not a field of Tenant"},
		{"PATCH /v1/" + acmeWeb, `{"config": {"routes": [{"prefix": "/"}]}}`, "site.config.routes[0].prefix: is not a field of Route"},
		{"PATCH /v1/" + acmeWeb, `{"config": {"routes": {}}}`, "site.config.routes: must be an array"},
		{"PATCH /v1/" + acmeWeb, `{"config": {"origins": {"app": "https://a.test"}}}`, `site.config.origins["app"]: must be an object`},
		{"PATCH /v1/" + acme, `{"metadata": {"a": "b", "n": 1}}`, `tenant.metadata["n"]: must be a string`},
		{"POST /v1/tokens", `{"role": "OPERATOR", "ttl": "24h"}`, `token.ttl: must be a number of seconds in quotes, such as "86400s"`},
		{"POST /v1/tokens", `{"role": "root"}`, "token.role: must be one of OPERATOR, PROVISIONER, TENANT"},
		{"POST /v1/tokens", `{"expireTime": {"seconds": 1}}`, "token.expire_time: must be a time"},
		{"POST /v1/tenants/acme/domains:batchCreate", `{"requests": [{}, {"domain": {"vouched": "yes"}}]}`, "requests[1].domain.vouched: must be true or false"},
		{"GET /v1/tenants?page_size=x", "", "page_size: must be a whole number"},
		{"GET /v1/tenants?pageSize=1&pageSize=2", "", "page_size: is in the query 2 times"},
		{"PATCH /v1/" + acme + "?update_mask=metadata&allow_missing=x", "{}", "allow_missing: must be true or false"},
		{"POST /v1/tenants?tenant_id=a", `{"display_name": 7}`, "tenant.display_name: must be a string"},
		{"POST /v1/tenants?tenant_id=a", `{"display_name"`, "unexpected EOF"},
		{"POST /v1/tenants?tenant_id=a", `{} {}`, "unexpected data"},
		{"POST /v1/tenants?tenant_id=a", `null`, "null"},
		{"POST /v1/tenants?tenant_id=a&dry_run=true", "", "dry_run: is not a query parameter of this route, which takes tenant_id, validate_only, request_id"},
		{"POST /v1/tenants?tenant_id=a&tenant.display_name=A", "", "tenant.display_name: is not a query parameter"},
		{"POST /v1/tenants?tenant_id=a&validate_only=maybe", "", "validate_only: must be true or false"},
		{"POST /v1/tenants?tenant_id=a;validate_only=true", "", "semicolon"},
		{"GET /v1/tenants/acme?name=tenants/globex", "", "name: is not a query parameter of this route, which takes none"},
		{"POST /v1/tenants/acme/domains:batchCreate?validate_only=true", `{"requests": []}`, "validate_only: is not a query parameter"},
		{"DELETE /v1/" + acmeWeb, `{"validate_only": true}`, "must have no body"},
	} {
		c.writesNothing(func() {
			resp := c.rest(tt.line, tt.body)
			equal(t, resp.code, http.StatusBadRequest)
			fails(t, resp.err(), codes.InvalidArgument, "MALFORMED_REQUEST", tt.want)
		})
	}
}

func TestRESTStatuses(t *testing.T) {
	c := start(t)
	for _, tt := range []struct {
		line, body string
		http       int
		code       codes.Code
		reason     string
	}{
		{"GET /v1/tenants/nobody", "", http.StatusNotFound, codes.NotFound, "NOT_FOUND"},
		{"GET /v1/teapots", "", http.StatusNotFound, codes.NotFound, "NO_SUCH_ROUTE"},
		{"PUT /v1/" + acme, "{}", http.StatusMethodNotAllowed, codes.Unimplemented, "NO_SUCH_METHOD"},
		{"POST /v1/" + acme, "{}", http.StatusMethodNotAllowed, codes.Unimplemented, "NO_SUCH_METHOD"},
		{"POST /v1/tenants?tenant_id=acme", "", http.StatusConflict, codes.AlreadyExists, "ALREADY_EXISTS"},
		{"DELETE /v1/" + acme, "", http.StatusBadRequest, codes.FailedPrecondition, "IN_USE"},
		{
			"POST /v1/tenants?tenant_id=big", fmt.Sprintf(`{"display_name": %q}`, strings.Repeat("a", 4<<20)),
			http.StatusRequestEntityTooLarge, codes.ResourceExhausted, "REQUEST_TOO_LARGE",
		},
	} {
		resp := c.rest(tt.line, tt.body)
		equal(t, resp.code, tt.http)
		fails(t, resp.err(), tt.code, tt.reason)
	}
}

func TestRESTWithoutAToken(t *testing.T) {
	c := connect(t, start(t).server, "")
	equal(t, c.rest("GET /healthz", "").body, "ok\n")
	equal(t, c.rest("GET /openapi.yaml", "").body, api.OpenAPI)
	contains(t, api.OpenAPI, "/v1/changes:wait")

	resp := c.rest("GET /v1/tenants", "")
	equal(t, resp.code, http.StatusUnauthorized)
	equal(t, resp.header.Get("WWW-Authenticate"), "Bearer")
	fails(t, resp.err(), codes.Unauthenticated, "TOKEN_MISSING", "Bearer SECRET")
}
