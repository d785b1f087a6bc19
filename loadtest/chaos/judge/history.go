// Package judge decides whether a deployment told the truth through a trial. It does no I/O:
// a [History] goes in, and violations come out.
package judge

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
)

// A History is all that was seen of a trial. A time that is zero never came.
type History struct {
	// Servers has the shards or routers that each Envoy lists.
	Servers map[string][]string
	// Onsets are the times at which faults began.
	Onsets   []time.Time
	Writes   []Write
	Visits   []Visit
	Checkups []Checkup
	// Surveys are in order of time. One is taken just before each fault takes effect, and has that fault.
	Surveys []Survey
	Ending  Ending
}

// An Action is what a write does. A domain is created once and deleted once at most, and a
// site's versions only rise.
type Action string

// The actions.
const (
	Create Action = "creation"
	Delete Action = "deletion"
	Edit   Action = "edit"
)

// A Write is one call of the API, and the wait for it.
type Write struct {
	Action Action
	// Record is a hostname, or for an edit, a site.
	Record  string
	Version int // of an edit
	// Position is known once the write has been acknowledged. Without that, the write may or may not have been made.
	Position           model.Position
	Sent, Acknowledged time.Time
	// Waited is when a wait for the write succeeded.
	Waited time.Time
	// Abandoned is when the operator began to adopt a backup from before the write.
	Abandoned time.Time
}

func (w Write) String() string {
	what := fmt.Sprintf("the %s of %s", w.Action, w.Record)
	if w.Action == Edit {
		what = fmt.Sprintf("version %d of %s", w.Version, w.Record)
	}
	return fmt.Sprintf("%s (at %s, acknowledged %s, waited for %s)", what, w.Position, Clock(w.Acknowledged), Clock(w.Waited))
}

// An Outcome is what a visitor got.
type Outcome string

// The outcomes.
const (
	Served Outcome = "served"
	// Denied is Shingle's answer that there is no such name.
	Denied Outcome = "denied"
	// Failed is the lack of an answer, or an error.
	Failed Outcome = "failed"
	// Garbled is a page that no version of the site has.
	Garbled Outcome = "garbled"
)

// A Visit is one request on a new connection.
type Visit struct {
	Envoy, Name, Site string
	// Warm is set if this process of Envoy was given the name before any fault.
	Warm       bool
	Start, End time.Time
	Outcome    Outcome
	Version    int    // of the site, if the name was served
	Detail     string // if it was not
}

func (v Visit) String() string {
	detail := v.Detail
	if v.Outcome == Served {
		detail = fmt.Sprintf("version %d", v.Version)
	}
	return fmt.Sprintf("%s on %s from %s to %s: %s (%s)", v.Name, v.Envoy, Clock(v.Start), Clock(v.End), v.Outcome, detail)
}

// A Checkup is one run of doctor.
type Checkup struct {
	Shard      string
	Start, End time.Time
	// Content is set if doctor would exit with 0.
	Content bool
	Detail  string
}

func (c Checkup) String() string {
	return fmt.Sprintf("doctor on %s at %s: content: %t (%s)", c.Shard, Clock(c.Start), c.Content, c.Detail)
}

// A Survey is what could be reached at one moment.
type Survey struct {
	At time.Time
	// Down has the parts that are stopped, frozen or not yet ready.
	Down []string
	Cuts []network.Route
	// Copies has what each shard has just said of its own copy.
	Copies map[string]Copy
}

// A Copy has every write to its partitions up to a position.
type Copy struct {
	Partitions model.PartitionSet
	Position   model.Position
}

// An Ending is how things stood after the last fault had ended.
type Ending struct {
	// Obstacle says why the deployment never came to rest with doctor content and waits
	// succeeding. If it is set, the rest is not.
	Obstacle error
	// Domains has the names that the API lists, and Sites the version that it gives for each.
	Domains map[string]bool
	Sites   map[string]int
	// Visits has the last visit to each name on each Envoy.
	Visits []Visit
}

// Agrees reports whether a visitor got what the API has.
func (e Ending) Agrees(v Visit) bool {
	if e.Domains[v.Name] {
		return v.Outcome == Served && v.Version == e.Sites[v.Site]
	}
	return v.Outcome == Denied
}

// Clock gives a time in a form that can be found in the processes' logs.
func Clock(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Format("15:04:05.000")
}

// Timeline returns the history as text, with a line for each event in order of time.
func (h *History) Timeline() string {
	var lines []string
	add := func(t time.Time, event string) { lines = append(lines, Clock(t)+" "+event+"\n") }
	for _, t := range h.Onsets {
		add(t, "a fault begins")
	}
	for _, w := range h.Writes {
		add(w.Sent, "write "+w.String())
	}
	for _, v := range h.Visits {
		add(v.Start, "visit "+v.String())
	}
	for _, c := range h.Checkups {
		add(c.Start, c.String())
	}
	for _, s := range h.Surveys {
		copies := make(map[string]string)
		for shard, c := range s.Copies {
			copies[shard] = fmt.Sprintf("%d@%s", c.Partitions.Len(), c.Position)
		}
		add(s.At, fmt.Sprintf("survey: down %v, %d routes cut, copies %v", s.Down, len(s.Cuts), copies))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
