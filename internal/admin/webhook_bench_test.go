package admin_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/testkit/hooktest"
)

// BenchmarkWebhookAtAThousandASecond adds domains at a steady rate, and has each one's event delivered to
// a receiver that verifies it and takes 20 ms, beside one that never answers. An operation is a second of that.
func BenchmarkWebhookAtAThousandASecond(b *testing.B) {
	const rate, batch, latency = 1000, 10, 20 * time.Millisecond
	c, receiver, dead := start(b, admintest.Delivering), hooktest.New(b), hooktest.New(b)
	c.limit("domains=unlimited")
	stopped := make(chan struct{})
	defer close(stopped)
	dead.Answer(func(http.ResponseWriter, hooktest.Request) int { <-stopped; return http.StatusGatewayTimeout })
	must(c.addHook(everyTenant, "dead", dead.URL))
	secret := must(c.addHook(everyTenant, "live", receiver.URL)).GetSecret()
	var (
		mu   sync.Mutex
		lags []time.Duration
	)
	receiver.Answer(func(_ http.ResponseWriter, r hooktest.Request) int {
		if !r.SignedBy(secret) || r.GetData().GetDomain() == nil {
			b.Errorf("the receiver got %s", r.Body)
		}
		time.Sleep(latency)
		mu.Lock()
		defer mu.Unlock()
		lags = append(lags, time.Since(r.GetTimestamp().AsTime()))
		return http.StatusNoContent
	})

	b.ResetTimer()
	began, total := time.Now(), b.N*rate
	var backlog [2]int // the largest in each half of the run
	for made := 0; made < total; {
		time.Sleep(time.Until(began.Add(time.Duration(made) * time.Second / rate)))
		req := &pb.BatchCreateDomainsRequest{Parent: acme}
		for range batch {
			req.Requests = append(req.Requests, &pb.CreateDomainRequest{DomainId: fmt.Sprintf("www.d%d.example.com", made), Domain: vouchedOn(acmeWeb)})
			made++
		}
		must(c.BatchCreateDomains(c.ctx, req))
		mu.Lock()
		half := 2 * (made - 1) / total
		backlog[half] = max(backlog[half], made-len(lags))
		mu.Unlock()
	}
	receiver.Count(total)
	b.StopTimer()
	mu.Lock()
	defer mu.Unlock()
	slices.Sort(lags)
	b.ReportMetric(float64(total)/b.Elapsed().Seconds(), "delivered/s")
	b.ReportMetric(float64(backlog[0]), "backlog-first-half")
	b.ReportMetric(float64(backlog[1]), "backlog-second-half")
	b.ReportMetric(lags[len(lags)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(lags[len(lags)*99/100].Seconds()*1000, "p99-ms")
}
