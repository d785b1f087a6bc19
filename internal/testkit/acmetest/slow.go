package acmetest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"
)

// AskToWait puts a Retry-After on every reply to a step, whatever its status, or with 0, no longer.
func (ca *CA) AskToWait(step Step, d time.Duration) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.waits[step] = d
}

func (ca *CA) addWait(h http.Header, step Step) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if d := ca.waits[step]; d > 0 {
		h.Set("Retry-After", strconv.Itoa(int(d.Seconds())))
	}
}

// A validation is one that the CA has been asked for, if request is set, and has yet to make.
type validation struct{ request *http.Request }

// DelayValidation has the next validation of name last until finish is called, which must
// be after its challenge has been accepted. Meanwhile the challenge stays pending, and to
// accept it again is a conflict.
func (ca *CA) DelayValidation(name string) (finish func()) {
	v := new(validation)
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.delayed[name] = v
	return func() {
		ca.mu.Lock()
		delete(ca.delayed, name)
		ca.mu.Unlock()
		ca.pebble.ServeHTTP(httptest.NewRecorder(), v.request)
	}
}

// challenge answers a request to validate.
func (ca *CA) challenge(w http.ResponseWriter, r *request) {
	ca.mu.Lock()
	v := ca.delayed[r.name]
	first := v != nil && v.request == nil
	if first {
		v.request = r.Clone(context.WithoutCancel(r.Context())) // its body is in memory
	}
	ca.mu.Unlock()
	switch {
	case v == nil:
		ca.pebble.ServeHTTP(w, r.Request)
	case first:
		ca.reply(w, http.StatusOK)
		_, _ = io.WriteString(w, `{"status":"pending"}`) // w is a recorder
	default:
		ca.refuse(w, http.StatusConflict, "conflict", "the authorization is already being validated")
	}
}
