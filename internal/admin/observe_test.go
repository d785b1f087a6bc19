package admin_test

import (
	"net/http"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
)

func TestARESTCallWithAGoodTokenJoinsItsCallersTrace(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	server := admintest.New(t, func(c *admin.Config) {
		c.Tracer = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("test")
	})
	const trace, caller = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	for _, tc := range []struct {
		token, traceparent string
		code               int
		want               string
	}{
		{"wrong", "00-" + trace + "-" + caller + "-01", http.StatusUnauthorized, ""},
		{server.Operator, "00-" + trace + "-" + caller + "-00", http.StatusOK, ""},
		{server.Operator, "00-" + trace + "-" + caller + "-01", http.StatusOK, "shingle.v1.TenantService/ListTenants under " + caller},
		// etcd would refuse this one, if headers were passed on to it.
		{server.Operator, "nönsense", http.StatusOK, "shingle.v1.TenantService/ListTenants under " + strings.Repeat("0", 16)},
	} {
		spans.Reset()
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+server.Addr+"/v1/tenants", nil))
		req.Header.Set("Authorization", "Bearer "+tc.token)
		req.Header.Set("Traceparent", tc.traceparent)
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		check(err)
		resp.Body.Close()
		equal(t, resp.StatusCode, tc.code)
		var got []string
		for _, span := range spans.Ended() {
			got = append(got, span.Name()+" under "+span.Parent().SpanID().String())
		}
		equal(t, strings.Join(got, "; "), tc.want)
	}
}
