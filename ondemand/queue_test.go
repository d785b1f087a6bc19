package ondemand_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// exchange lets Envoy answer all that it has been sent, and returns how many resources it is sent next.
func exchange(t *testing.T, w *world) (resources int) {
	t.Helper()
	w.deliver(math.MaxInt)
	responses, err := w.serve(math.MaxInt)
	if err != nil {
		t.Fatal(err)
	}
	for _, resp := range responses {
		resources += len(resp.GetResources())
	}
	return resources
}

// interruptedEdit returns a world in which Envoy has taken one table of an edit, and a visitor's
// name is being fetched. It also returns how many hosts the other table has.
func interruptedEdit(t *testing.T) (w *world, left int) {
	t.Helper()
	const hosts = 100
	w = newWorld(t)
	w.connect()
	exchange(t, w)
	for i := range hosts {
		name := fmt.Sprint("d", i, ".test")
		w.source.set(name, served("x", "one", 1))
		w.up = append(w.up, w.envoy.Need(render.SecretType, name)...)
	}
	for exchange(t, w) > 0 || len(w.down) > 0 {
		w.now = w.now.Add(time.Second)
	}
	for i := range hosts {
		w.source.set(fmt.Sprint("d", i, ".test"), served("x/edited", "one", 2))
	}
	left = hosts - exchange(t, w)
	if left == 0 || left == hosts {
		t.Fatalf("%d hosts are left, and not one table's", left)
	}

	w.source.set("cold.test", delta.Entry{})
	w.up = append(w.up, w.envoy.Need(render.SecretType, "cold.test")...)
	if n := exchange(t, w); n > 0 {
		t.Fatalf("%d resources were sent ahead of the visitor's", n)
	}
	return w, left
}

func TestAnEditPausesForAVisitor(t *testing.T) {
	w, left := interruptedEdit(t)
	w.source.set("cold.test", served("x/edited", "one", 2))
	if n := exchange(t, w); n != 2 {
		t.Errorf("the visitor's host and secret came among %d resources", n)
	}
	if due, _ := w.stream.Deadline(); due.After(w.now) {
		t.Errorf("the edit is to pause for %v more", due.Sub(w.now))
	}
	if n := exchange(t, w); n != left {
		t.Errorf("then %d hosts came, want %d", n, left)
	}
}

func TestABarrierReachesTheLastOfManyNames(t *testing.T) {
	w, _ := interruptedEdit(t)
	var names []hostname.Name
	for i := range 1000 {
		names = append(names, hostname.MustParse(fmt.Sprint("d", i, ".test")))
	}
	slices.Reverse(names) // so those that Envoy holds come last
	barrier := w.stream.Barrier(model.SiteKey("acme", "x"), names...)
	for step, want := range []bool{false, false, true} { // the last table is due, sent, and accepted
		if passed, rejected := barrier.Passed(); passed != want || rejected != nil {
			t.Errorf("step %d: got %v, %v", step, passed, rejected)
		}
		w.now = w.now.Add(time.Second)
		exchange(t, w)
	}
}

func TestAnEditDoesNotWaitOutASlowFetch(t *testing.T) {
	w, left := interruptedEdit(t)
	due, _ := w.stream.Deadline()
	if pause := due.Sub(w.now); pause != 5*time.Millisecond {
		t.Errorf("the edit pauses for %v", pause)
	}
	w.now = due
	if n := exchange(t, w); n != left {
		t.Errorf("then %d hosts came, want %d", n, left)
	}
}
