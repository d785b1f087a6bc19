package ondemand

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

func TestOnlyTheLatestRejectionsHaveSeries(t *testing.T) {
	exported := telemetry.NewMetrics()
	m := newMetrics(exported.Meter, func() []*shinglev1.Envoy { return nil })
	for i := range 3 * shownRejections {
		f := delta.Outcome{Reason: "bad"}
		f.Version.Key = model.TenantKey(fmt.Sprint("t", i))
		m.noteRejection(t.Context(), "edge", f)

		page := httptest.NewRecorder()
		exported.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		text := page.Body.String()
		if strings.Count(text, "\nshingle_rejection_timestamp_seconds{") != min(i+1, shownRejections) || !strings.Contains(text, fmt.Sprintf("key=%q", f.Version.Key)) {
			t.Fatalf("after %d rejections the metrics are:\n%s", i+1, text)
		}
	}
}
