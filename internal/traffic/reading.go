package traffic

import (
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// A Reading has the counters of one Envoy process, which rise from its start.
type Reading struct {
	// Process tells it from any other. Name is its node's id.
	Process, Name string
	// Sequence orders its readings, whatever its clock does. Received says when their traffic counts.
	Sequence int64
	Received time.Time
	Counters map[Counter]int64
	// Full says that Envoy has counters for as many tenants as it may, and counts no others.
	Full bool
}

// A Counter is one of those.
type Counter struct {
	Account Account
	Measure Measure
}

// ProcessOf returns the [Reading.Process] of the Envoy with an instance.
func ProcessOf(instance string) string { return process(float64(xxhash.Sum64String(instance))) }

// process takes the gauge as the metrics service has it, which is to 53 bits.
func process(gauge float64) string { return "envoy " + strconv.FormatFloat(gauge, 'f', 0, 64) }

var (
	tenantCounters = map[string]Measure{render.RequestsCounter: Requests, render.BytesInCounter: BytesIn, render.BytesOutCounter: BytesOut}
	edgeCounters   = map[string]Measure{
		"listener.https.ssl.connection_error":                           FailedHandshakes,
		"listener.https.downstream_cx_transport_socket_connect_timeout": FailedHandshakes,
	}
)

// NewReading picks a reading out of all an Envoy's stats. It reports false if those do not yet say
// which process they are from.
func NewReading(name string, received time.Time, stats iter.Seq2[string, float64]) (Reading, bool) {
	r, billed := Reading{Name: name, Received: received, Counters: make(map[Counter]int64)}, 0
	for stat, value := range stats {
		if rest, ok := strings.CutPrefix(stat, render.BilledScope+"."); ok {
			counter, text, _ := strings.Cut(rest, "."+render.AccountTag+".")
			if m, known := tenantCounters[counter]; known && parseAccount(text) != Nobody {
				r.Counters[Counter{Account(text), m}] = int64(value)
			}
			if billed++; counter == render.RequestsCounter { // for two readings with no report between
				r.Sequence += int64(value)
			}
		} else if m, ok := edgeCounters[stat]; ok {
			r.Counters[Counter{Nobody, m}] += int64(value)
		} else if stat == render.ReportedCounter {
			r.Sequence += int64(value)
		} else if stat == render.InstanceGauge && value != 0 {
			r.Process = process(value)
		}
	}
	r.Full = billed >= render.MaxBilledCounters
	// An older release answers a lifeline with no version.
	return r, r.Process != "" && r.Process != ProcessOf("")
}
