package acmetest

import (
	"net/http"
	"slices"
	"sync"
)

// A Step is a kind of request that an order needs.
type Step string

// The steps, in order. An authorization is fetched before its challenge, and polled after.
const (
	NewAccount    Step = "new-account"
	NewOrder      Step = "new-order"
	Authorization Step = "authorization"
	Challenge     Step = "challenge"
	Finalize      Step = "finalize"
	Certificate   Step = "certificate"
	Revoke        Step = "revoke" // which is of no order
)

// A Moment is a side of the CA's acting on a request.
type Moment string

// At Before, the CA has done nothing. At After it has acted, and the client has no reply.
const (
	Before Moment = "before"
	After  Moment = "after"
)

// A Hold stops one request until it is released. If the client goes first, the request
// gets no further.
type Hold struct {
	name     string
	step     Step
	moment   Moment
	reached  chan struct{}
	released chan struct{}
	release  sync.Once
}

// Hold stops the next request of a step for a name, or if that is empty for any.
// To be told of the request without stopping it, release the hold at once.
func (ca *CA) Hold(name string, step Step, moment Moment) *Hold {
	h := &Hold{name: name, step: step, moment: moment, reached: make(chan struct{}), released: make(chan struct{})}
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.holds = append(ca.holds, h)
	return h
}

// Reached is closed once the request has come.
func (h *Hold) Reached() <-chan struct{} { return h.reached }

// Release lets the request go on.
func (h *Hold) Release() { h.release.Do(func() { close(h.released) }) }

func (ca *CA) pause(r *request, moment Moment) {
	h := ca.takeHold(r, moment)
	if h == nil {
		return
	}
	close(h.reached)
	select {
	case <-h.released:
	case <-r.Context().Done():
		panic(http.ErrAbortHandler)
	case <-ca.closed:
		panic(http.ErrAbortHandler)
	}
}

func (ca *CA) takeHold(r *request, moment Moment) *Hold {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	for i, h := range ca.holds {
		if h.step == r.step && h.moment == moment && (h.name == "" || h.name == r.name) {
			ca.holds = slices.Delete(ca.holds, i, i+1)
			return h
		}
	}
	return nil
}
