package ondemand_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

var relabelled = delta.Entry{Known: true, Table: tableOf("x"), Label: render.NewLabel("acme", 2, "", nil), Secret: secret("one"), Position: at(2)}

// interruptedEdit returns a world in which Envoy has taken one bucket of an edit to all names, and a visitor's
// name is being fetched. It also returns how many hosts the other bucket has.
func interruptedEdit(t *testing.T) (w *world, left int) {
	t.Helper()
	const hosts = 200
	w = newWorld(t)
	w.start()
	for i := range hosts {
		name := fmt.Sprint("d", i, ".test")
		w.source.set(name, served("x", "one", 1))
		w.handshake(name)
	}
	for w.exchange() > 0 || len(w.down) > 0 {
		w.now = w.now.Add(time.Second)
	}
	for i := range hosts {
		w.source.set(fmt.Sprint("d", i, ".test"), relabelled)
	}
	left = hosts - w.exchange()
	if left == 0 || left == hosts {
		t.Fatalf("%d hosts are left, and not one bucket's", left)
	}

	w.source.set("cold.test", delta.Entry{})
	w.handshake("cold.test")
	if n := w.exchange(); n > 0 {
		t.Fatalf("%d resources were sent ahead of the visitor's", n)
	}
	return w, left
}

func TestAnEditPausesForAVisitor(t *testing.T) {
	w, left := interruptedEdit(t)
	w.source.set("cold.test", relabelled)
	if n := w.exchange(); n != 2 {
		t.Errorf("the visitor's stub and secret came among %d resources", n)
	}
	if due, _ := w.stream.Deadline(); due.After(w.now) {
		t.Errorf("the edit is to pause for %v more", due.Sub(w.now))
	}
	if n := w.exchange(); n != left {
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
	barrier := w.stream.Barrier(model.TenantKey("acme"), nil, names...)
	for step, want := range []bool{false, false, true} { // the last bucket is due, sent, and accepted
		if passed, rejected := barrier.Passed(); passed != want || rejected != nil {
			t.Errorf("step %d: got %v, %v", step, passed, rejected)
		}
		w.now = w.now.Add(time.Second)
		w.exchange()
	}
}

func TestAnEditDoesNotWaitOutASlowFetch(t *testing.T) {
	w, left := interruptedEdit(t)
	due, _ := w.stream.Deadline()
	if pause := due.Sub(w.now); pause != 5*time.Millisecond {
		t.Errorf("the edit pauses for %v", pause)
	}
	w.now = due
	if n := w.exchange(); n != left {
		t.Errorf("then %d hosts came, want %d", n, left)
	}
}

func TestAnEditOfASiteLooksAtNoName(t *testing.T) {
	w := newWorld(t)
	w.start()
	for i := range 200 {
		w.source.set(fmt.Sprint("d", i, ".test"), served("x", "one", 1))
		w.handshake(fmt.Sprint("d", i, ".test"))
	}
	for w.exchange() > 0 {
		w.now = w.now.Add(time.Second)
	}
	w.source.afterLookup = func(name hostname.Name) { t.Errorf("looked at %s", name) }
	w.source.edit("x", routes("x", "x/edited", 2))
	if sent := w.exchange() + w.exchange(); sent != 1 {
		t.Errorf("%d resources were sent", sent)
	}
}
