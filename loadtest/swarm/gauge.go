package swarm

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A Gauge reads what Shingle's processes use, all together.
type Gauge interface {
	Memory(context.Context) (Usage, error)
	// CPU is since they started.
	CPU(context.Context) (time.Duration, error)
}

// Usage is memory, in bytes.
type Usage struct {
	// Heap is what is still in use after a garbage collection, with goroutines' stacks.
	Heap int64
	// Resident is what the Go runtime has taken from the system and not given back. Its
	// collector lets the heap double between runs, so this is about twice Heap, and unsteady.
	Resident int64
}

const (
	maxPage = 16 << 20
	// collectTimeout is more than two of the collections that Go makes unprompted.
	collectTimeout = 5 * time.Minute
)

// Metrics is a [Gauge] of the processes that have these --metrics-addr addresses.
type Metrics []string

// Memory waits for each process to collect its garbage, which it hastens by reading the
// metrics again and again.
func (m Metrics) Memory(ctx context.Context) (u Usage, err error) {
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	for _, addr := range m {
		var runs, first, goal, percent, taken, released, stacks float64
		// The next to end may have begun before this call.
		for first = -1; first < 0 || runs < first+2; {
			if err := scrape(ctx, addr, map[string]*float64{
				"go_gc_duration_seconds_count": &runs, "go_memstats_next_gc_bytes": &goal, "go_gc_gogc_percent": &percent,
				"go_memstats_sys_bytes": &taken, "go_memstats_heap_released_bytes": &released, "go_memstats_stack_inuse_bytes": &stacks,
			}); err != nil {
				return u, err
			}
			if first < 0 {
				first = runs
			}
		}
		u.Heap += int64(goal/(1+percent/100) + stacks) // the goal is set by what the last run left
		u.Resident += int64(taken - released)
	}
	return u, nil
}

// CPU is good to 10 ms for each process.
func (m Metrics) CPU(ctx context.Context) (total time.Duration, err error) {
	for _, addr := range m {
		var seconds float64
		if err := scrape(ctx, addr, map[string]*float64{"process_cpu_seconds_total": &seconds}); err != nil {
			return 0, err
		}
		total += time.Duration(seconds * float64(time.Second))
	}
	return total, nil
}

// scrape reads metrics that have no labels.
func scrape(ctx context.Context, addr string, into map[string]*float64) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/metrics", nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept-Encoding", "identity")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(io.LimitReader(resp.Body, maxPage))
	if err != nil {
		return fmt.Errorf("read the metrics at %s: %w", addr, err)
	}
	text := string(page)
	for name, value := range into {
		_, rest, _ := strings.Cut(text, "\n"+name+" ")
		number, _, _ := strings.Cut(rest, "\n")
		*value, err = strconv.ParseFloat(number, 64)
		if err != nil {
			return fmt.Errorf("the metrics at %s (%s) lack %s", addr, resp.Status, name)
		}
	}
	return nil
}
