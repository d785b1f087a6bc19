package main

import (
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

// A recorder gathers the history of a trial. It is safe for concurrent use.
type recorder struct {
	mu      sync.Mutex
	history judge.History
	// The writes from backedUp to rewound are those that a rewind takes from etcd.
	backedUp, rewound int
}

func newRecorder() *recorder {
	return &recorder{history: judge.History{Servers: map[string][]string{plan.Direct: plan.Shards(), plan.Relayed: {plan.Router}}}}
}

func (r *recorder) note(change func(*judge.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history)
}

// send notes a write that is about to be sent, and returns the function that notes what became of it.
func (r *recorder) send(w judge.Write) (amend func(func(*judge.Write))) {
	var i int
	r.note(func(h *judge.History) {
		w.Sent = time.Now()
		i, h.Writes = len(h.Writes), append(h.Writes, w)
	})
	return func(change func(*judge.Write)) { r.note(func(h *judge.History) { change(&h.Writes[i]) }) }
}

func (r *recorder) backUp() { r.note(func(h *judge.History) { r.backedUp = len(h.Writes) }) }

func (r *recorder) rewind() { r.note(func(h *judge.History) { r.rewound = len(h.Writes) }) }

// abandon notes that the operator gives up the writes that the rewind took.
func (r *recorder) abandon() {
	r.note(func(h *judge.History) {
		for i := r.backedUp; i < r.rewound; i++ {
			h.Writes[i].Abandoned = time.Now()
		}
	})
}

func (r *recorder) end(e judge.Ending) { r.note(func(h *judge.History) { h.Ending = e }) }
