// Package traffic says what is counted of visitors' requests, and reads what Envoy reports of them.
//
// Envoy reports in two ways. It has cumulative counters of each tenant's requests and bytes, which
// a [Reading] holds. Those lose nothing while nobody listens, so they are exact. And it sends a line
// of detail for each [Request], which costs it no memory for each domain, and can be lost.
package traffic

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A Measure is one thing that is counted. Stored readings have the numbers, so none may change.
type Measure int

// The measures. A domain has those before [DomainMeasures].
const (
	Requests Measure = iota
	BytesIn
	BytesOut
	Detailed
	Status2xx
	Status3xx
	Status4xx
	Status5xx
	Refused
	OriginRefused
	OriginTimeout
	OriginTLS
	OriginDNS
	OriginReset
	FailedHandshakes
	UnknownNames
	// latency is the first of the buckets of a histogram.
	latency

	DomainMeasures = FailedHandshakes
	Measures       = latency + Measure(len(latencyBounds))
)

var measureNames = [latency]string{
	"requests", "bytes_in", "bytes_out", "detailed_requests", "status_2xx", "status_3xx", "status_4xx", "status_5xx", "refused",
	"origin_refused", "origin_timeout", "origin_tls", "origin_dns", "origin_reset", "failed_handshakes", "unknown_names",
}

// latencyBounds are where the buckets end, in milliseconds. The last also has all that is slower.
var latencyBounds = [...]int64{5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000}

// String returns the measure's name in the API and in the database.
func (m Measure) String() string {
	if m < latency {
		return measureNames[m]
	}
	return fmt.Sprint("latency_", latencyBounds[m-latency])
}

// ParseMeasure returns one of those that a domain has.
func ParseMeasure(name string) (Measure, bool) {
	i := slices.Index(measureNames[:DomainMeasures], name)
	return Measure(i), i >= 0
}

// Figures have a count of each measure.
type Figures [Measures]int64

// Add adds other to f.
func (f *Figures) Add(other *Figures) {
	for m, n := range other {
		f[m] += n
	}
}

func (f *Figures) addLatency(millis int64) {
	bucket, _ := slices.BinarySearch(latencyBounds[:len(latencyBounds)-1], millis)
	f[latency+Measure(bucket)]++
}

// percentile takes the requests in a bucket to be spread evenly over it.
func (f *Figures) percentile(percent float64) int32 {
	var all, start int64
	for _, n := range f[latency:] {
		all += n
	}
	rank := float64(all) * percent / 100
	for i, n := range f[latency:] {
		if n > 0 && rank <= float64(n) {
			return int32(float64(start) + float64(latencyBounds[i]-start)*rank/float64(n))
		}
		rank, start = rank-float64(n), latencyBounds[i]
	}
	return 0
}

// Message returns f as the API has it.
func (f *Figures) Message() *shinglev1.Figures {
	figures := &shinglev1.Figures{LatencyP50Ms: f.percentile(50), LatencyP95Ms: f.percentile(95), LatencyP99Ms: f.percentile(99)}
	m := figures.ProtoReflect()
	for measure, name := range measureNames {
		m.Set(m.Descriptor().Fields().ByName(protoreflect.Name(name)), protoreflect.ValueOfInt64(f[measure]))
	}
	return figures
}

// An Account is a tenant's id and its uid. An id can be used again, and a uid cannot.
type Account string

// Nobody has what is counted for the deployment as a whole.
const Nobody Account = "-"

// AccountOf returns that of a tenant, as directory.lua spells it.
func AccountOf(tenant string, uid uint64) Account {
	return Account(fmt.Sprintf("%s/%016x", tenant, uid))
}

// parseAccount returns [Nobody] for anything that names no tenant.
func parseAccount(text string) Account {
	if _, uid := Account(text).Tenant(); uid == 0 || len(text) > maxName {
		return Nobody
	}
	return Account(text)
}

// Tenant is the inverse of [AccountOf].
func (a Account) Tenant() (id string, uid uint64) {
	id, hex, _ := strings.Cut(string(a), "/")
	uid, _ = strconv.ParseUint(hex, 16, 64)
	return id, uid
}
