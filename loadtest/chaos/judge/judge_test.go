package judge

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
)

func at(second float64) time.Time {
	return time.Unix(1000, 0).Add(time.Duration(second * float64(time.Second)))
}

func revision(n int) model.Position { return model.Position{Epoch: 1, Revision: int64(n)} }

// A story builds a history of 60 seconds, in which etcd's revision is the second. Shards a and
// b each hold every partition. The Envoy "direct" lists both, and "relayed" only a router. The
// name "shop" of the site "web" was created, and waited for, at the start.
type story struct{ History }

func newStory() *story {
	s := &story{History{Servers: map[string][]string{"direct": {"a", "b"}, "relayed": {"router"}}}}
	for second := range 61 {
		c := Copy{model.AllPartitions(), revision(second + 1)}
		s.Surveys = append(s.Surveys, Survey{At: at(float64(second)), Copies: map[string]Copy{"a": c, "b": c}})
	}
	s.write(Create, 0).Waited = at(0)
	return s
}

// write adds an acknowledged write. An edit's version is its second.
func (s *story) write(a Action, second int) *Write {
	w := Write{Action: a, Record: "shop", Position: revision(second + 1), Sent: at(float64(second) - 0.1), Acknowledged: at(float64(second))}
	if a == Edit {
		w.Record, w.Version = "web", second
	}
	s.Writes = append(s.Writes, w)
	return &s.Writes[len(s.Writes)-1]
}

func visit(envoy string, second float64, o Outcome) Visit {
	return Visit{Envoy: envoy, Name: "shop", Site: "web", Start: at(second), End: at(second + 0.1), Outcome: o}
}

func (s *story) visit(envoy string, second float64, o Outcome) *Visit {
	s.Visits = append(s.Visits, visit(envoy, second, o))
	return &s.Visits[len(s.Visits)-1]
}

// fault changes the surveys from a second on.
func (s *story) fault(second int, change func(*Survey)) {
	s.Onsets = append(s.Onsets, at(float64(second)))
	for i := second; i < len(s.Surveys); i++ {
		change(&s.Surveys[i])
	}
}

func (s *story) cut(second int, from string, to ...string) {
	s.fault(second, func(survey *Survey) {
		for _, part := range to {
			survey.Cuts = append(survey.Cuts, network.Route{From: from, To: part})
		}
	})
}

// stall has a shard's copy fall behind.
func (s *story) stall(second int, shard string) {
	s.fault(second, func(survey *Survey) { survey.Copies[shard] = s.Surveys[second].Copies[shard] })
}

// outage cuts the router off at second 10, and fails a visit in each second up to another.
func (s *story) outage(until int) {
	s.cut(10, "router", "a", "b")
	s.fail(10, until)
}

func (s *story) fail(from, until int) {
	for second := from; second <= until; second++ {
		s.visit("relayed", float64(second), Failed)
	}
}

func (s *story) doctor(second float64, content bool) {
	s.Checkups = append(s.Checkups, Checkup{Shard: "a", Start: at(second), End: at(second + 0.1), Content: content})
}

func (s *story) end(listed bool, version int, last Visit) {
	s.Ending = Ending{Domains: map[string]bool{"shop": listed}, Sites: map[string]int{"web": version}, Visits: []Visit{last}}
}

type stories map[string]func(*story)

// check requires each of the breaches to break the rule once and no other, and the rest none.
func check(t *testing.T, rule Rule, breaches, sound stories) {
	t.Helper()
	for want, group := range []stories{sound, breaches} {
		for name, tell := range group {
			s := newStory()
			tell(s)
			got := s.Violations()
			if len(got) != want || slices.ContainsFunc(got, func(v Violation) bool { return v.Rule != rule }) {
				t.Errorf("%s: got %q, want %d of %q", name, got, want, rule)
			}
		}
	}
}

func TestNoAnswerIsOlderThanAWriteWhoseWaitSucceeded(t *testing.T) {
	check(t, TrueWaits, stories{
		"a deleted name is served": func(s *story) {
			s.write(Delete, 10).Waited = at(11)
			s.visit("direct", 11.001, Served)
		},
		"a deleted name is served by an Envoy that is cut off": func(s *story) {
			s.cut(5, "relayed", "router")
			s.write(Delete, 10).Waited = at(11)
			s.visit("relayed", 50, Served)
		},
		"an older version is served": func(s *story) {
			s.write(Edit, 9)
			s.write(Edit, 10).Waited = at(11)
			s.visit("direct", 12, Served).Version = 9
		},
		"a new name is denied": func(s *story) { s.visit("direct", 1, Denied) },
		"a rewind shows before it is adopted": func(s *story) {
			w := s.write(Delete, 10)
			w.Waited, w.Abandoned = at(11), at(13)
			s.visit("direct", 12, Served)
		},
	}, stories{
		"the visit began before the wait ended": func(s *story) {
			s.write(Delete, 10).Waited = at(11)
			s.visit("direct", 10.99, Served)
		},
		"the wait failed": func(s *story) {
			s.write(Delete, 10)
			s.visit("direct", 12, Served)
		},
		"a later version that is in doubt is served": func(s *story) {
			s.write(Edit, 10).Waited = at(10.5)
			s.write(Edit, 11).Acknowledged = time.Time{}
			s.visit("direct", 12, Served).Version = 11
		},
		"the name is denied while its deletion is in doubt": func(s *story) {
			s.write(Delete, 10).Acknowledged = time.Time{}
			s.visit("direct", 30, Denied)
		},
		"a visit fails": func(s *story) { s.visit("direct", 1, Failed) },
		"the operator has adopted a backup": func(s *story) {
			w := s.write(Delete, 10)
			w.Waited, w.Abandoned = at(11), at(13)
			s.visit("direct", 30, Served)
		},
	})
}

func TestNoAnswerIsOlderThanACopyThatCouldBeReached(t *testing.T) {
	// In each of these, b stalls at second 10 and so misses a deletion.
	lagging := func(envoy string, second float64, also func(*story)) func(*story) {
		return func(s *story) {
			s.stall(10, "b")
			s.write(Delete, 11)
			also(s)
			s.visit(envoy, second, Served)
		}
	}
	nothing := func(*story) {}
	isolate := func(s *story) { s.cut(10, "b", "a") }
	check(t, NewestCopy, stories{
		"a router uses the lagging copy":        lagging("relayed", 16.5, nothing),
		"a shard uses its own lagging copy":     lagging("direct", 16.5, nothing),
		"etcd is down too":                      lagging("relayed", 18, func(s *story) { s.stall(12, "a") }),
		"an Envoy stays on a shard that is cut": lagging("direct", 26.5, isolate),
		"a cold name fails":                     func(s *story) { s.visit("relayed", 30, Failed) },
		"a warm name fails with no server": func(s *story) {
			s.cut(10, "relayed", "router")
			s.visit("relayed", 11, Failed).Warm = true
		},
	}, stories{
		"the router is within its grace":     lagging("relayed", 15.5, nothing),
		"the Envoy is within its grace":      lagging("direct", 24, isolate),
		"a new fault gives a new grace":      lagging("direct", 30, func(s *story) { isolate(s); s.cut(20, "router", "a") }),
		"the router cannot reach the newer":  lagging("relayed", 40, func(s *story) { s.cut(10, "router", "a") }),
		"the Envoy cannot reach the better":  lagging("direct", 40, func(s *story) { isolate(s); s.cut(10, "direct", "a") }),
		"the newer is down":                  lagging("relayed", 40, func(s *story) { s.fault(12, func(v *Survey) { v.Down = []string{"a"} }) }),
		"the newer was silent for a moment":  lagging("relayed", 40, func(s *story) { delete(s.Surveys[38].Copies, "a") }),
		"no copy got as far as the deletion": lagging("relayed", 40, func(s *story) { s.stall(10, "a") }),
		"only the lagging has one partition": lagging("relayed", 40, func(s *story) {
			s.fault(0, func(v *Survey) {
				c := v.Copies["a"]
				c.Partitions[0] = 0
				v.Copies["a"] = c
			})
		}),
		"a fault begins during the visit": func(s *story) {
			s.cut(31, "router", "a", "b")
			s.visit("relayed", 30, Failed).End = at(35)
		},
	})
}

func TestDoctorIsNotContentWhileVisitorsAreHarmed(t *testing.T) {
	check(t, HonestDoctor, stories{
		"visits fail": func(s *story) { s.outage(30); s.doctor(21, true) },
		"pages are out of date": func(s *story) {
			s.cut(10, "router", "a", "b")
			s.write(Edit, 11)
			for second := 11.0; second < 30; second++ {
				s.visit("relayed", second, Served)
			}
			s.doctor(25, true)
		},
	}, stories{
		"doctor fails":             func(s *story) { s.outage(30); s.doctor(21, false) },
		"it is within its grace":   func(s *story) { s.outage(30); s.doctor(19, true) },
		"the harm is about to end": func(s *story) { s.outage(30); s.doctor(29, true) },
		"the harm had paused":      func(s *story) { s.outage(15); s.fail(20, 30); s.doctor(22, true) },
		"a new fault has begun":    func(s *story) { s.outage(30); s.cut(22, "direct", "a"); s.doctor(21, true) },
		"the name is rightly gone": func(s *story) { s.outage(30); s.write(Delete, 5); s.doctor(21, true) },
		"each edit is slow to show": func(s *story) {
			for second := 10; second < 30; second++ {
				s.write(Edit, second)
				s.visit("relayed", float64(second)+1.5, Served).Version = second
			}
			s.doctor(25, true)
		},
	})
}

func TestTheDeploymentEndsWithEveryAcknowledgedWrite(t *testing.T) {
	served, denied := visit("direct", 59, Served), visit("direct", 59, Denied)
	check(t, Convergence, stories{
		"it never comes to rest":              func(s *story) { s.Ending.Obstacle = errors.New("a wait fails") },
		"a name is served that the API lacks": func(s *story) { s.end(false, 0, served) },
		"a name of the API's is denied":       func(s *story) { s.end(true, 0, denied) },
		"an Envoy has another version":        func(s *story) { s.end(true, 7, served) },
		"a creation is lost":                  func(s *story) { s.end(false, 0, denied) },
		"a deletion is lost":                  func(s *story) { s.write(Delete, 10); s.end(true, 0, served) },
		"an edit is lost":                     func(s *story) { s.write(Edit, 10); s.end(true, 0, served) },
	}, stories{
		"all agree":                       func(s *story) { s.write(Delete, 10); s.end(false, 0, denied) },
		"a deletion in doubt is not made": func(s *story) { s.write(Delete, 10).Acknowledged = time.Time{}; s.end(true, 0, served) },
		"the operator gave up an edit":    func(s *story) { s.write(Edit, 10).Abandoned = at(20); s.end(true, 0, served) },
	})
}

func TestNoPageIsServedThatNobodyWrote(t *testing.T) {
	check(t, WrittenPages, stories{
		"a header is damaged":      func(s *story) { s.visit("direct", 1, Garbled) },
		"a version was never sent": func(s *story) { s.visit("direct", 1, Served).Version = 3 },
	}, stories{
		"a version was sent": func(s *story) { s.write(Edit, 3); s.visit("direct", 3, Served).Version = 3 },
	})
}
