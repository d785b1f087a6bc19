package traffic

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

const (
	acme Account = "acme/00000000000000ab"
	head         = string(acme) + " shop.test site-x~acme/web origin-1 "
)

// nonZero lists what f has counted, but for its histogram.
func nonZero(f Figures) string {
	var list []string
	for m := range latency {
		if f[m] != 0 && m != Requests && m != Detailed {
			list = append(list, fmt.Sprint(m, "=", f[m]))
		}
	}
	return strings.Join(list, " ")
}

func TestALineIsCountedByWhatBecameOfItsRequest(t *testing.T) {
	for line, want := range map[string]string{
		head + "200 5 70 12 via_upstream":                                             "bytes_in=5 bytes_out=70 status_2xx=1",
		head + "101 0 0 1 via_upstream":                                               "status_2xx=1",
		head + "504 0 0 1 via_upstream":                                               "status_5xx=1",
		head + "429 0 0 1 via_upstream":                                               "status_4xx=1",
		head + "999 0 0 1 via_upstream":                                               "status_5xx=1",
		head + "503 0 0 1 direct_response":                                            "status_5xx=1",
		head + "503 0 0 1 ext_authz_error":                                            "status_5xx=1",
		head + "0 0 0 - downstream_remote_disconnect":                                 "",
		head + "429 0 0 0 local_rate_limited":                                         "status_4xx=1 refused=1",
		head + "302 0 0 0 ext_authz_denied":                                           "status_3xx=1 refused=1",
		head + "503 0 0 0 upstream_reset_before_response_started{overflow}":           "status_5xx=1 refused=1",
		head + "504 0 0 9 response_timeout":                                           "status_5xx=1 origin_timeout=1",
		head + "503 0 0 9 upstream_reset_before_response_started{connection_timeout}": "status_5xx=1 origin_timeout=1",
		string(acme) + " shop.test fixed-x - 402 0 0 0 direct_response":               "status_4xx=1 refused=1",
		"- - - 404 0 9 0 lua_response":                                                "unknown_names=1",
		"- - - 421 0 9 0 lua_response":                                                "",
	} {
		if r, ok := ParseRequest(line); !ok || nonZero(r.Figures) != want {
			t.Errorf("%s: got %q, %v; want %q", line, nonZero(r.Figures), ok, want)
		}
	}
	for _, line := range []string{"", "hello", head, string(acme) + " " + strings.Repeat("a", 300) + " t c 200 0 0 1 via_upstream"} {
		if r, ok := ParseRequest(line); ok {
			t.Errorf("%.40q is read as %v", line, r)
		}
	}
}

func TestPercentilesComeFromTheHistogram(t *testing.T) {
	var f Figures
	for millis := range int64(1000) {
		f.addLatency(millis + 1)
	}
	if m := f.Message(); m.GetLatencyP50Ms() != 500 || m.GetLatencyP95Ms() != 950 || m.GetLatencyP99Ms() != 990 {
		t.Errorf("got %v", m)
	}
}

func TestAReadingNeedsItsProcess(t *testing.T) {
	stats := map[string]float64{"billed.bytes_out.account." + string(acme): 7, "billed.requests.account.-": 3, "server.uptime": 9}
	for instance, want := range map[string]bool{"": false, "k3": true} {
		stats[render.InstanceGauge] = float64(xxhash.Sum64String(instance))
		r, ok := NewReading("edge", time.Time{}, maps.All(stats))
		if ok != want || r.Process != ProcessOf(instance) || !maps.Equal(r.Counters, map[Counter]int64{{acme, BytesOut}: 7}) {
			t.Errorf("instance %q: got %+v, %v", instance, r, ok)
		}
	}
}

func TestABatchStaysBoundedUnderACrawlAndStillCountsItsTenants(t *testing.T) {
	b, now := NewBatch(), time.Unix(1_800_000_000, 0)
	r, _ := ParseRequest(head + "200 0 1 1 via_upstream")
	lost, detailed := 0, int64(0)
	for i := range maxRows + 1000 {
		if r.Domain = fmt.Sprint(i, ".test"); !b.Add(&r, now.Add(time.Duration(i)*time.Millisecond)) {
			lost++
		}
	}
	for row, f := range b.Rows {
		if row.Domain == "" {
			detailed += f[Detailed]
		}
	}
	if len(b.Rows) != maxRows || lost < 1000 || detailed != maxRows+1000 {
		t.Errorf("%d rows, %d lost, and %d of the tenant's", len(b.Rows), lost, detailed)
	}
}
