package acmetest

import (
	"crypto/x509"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/letsencrypt/pebble/v2/acme"
	"github.com/letsencrypt/pebble/v2/core"
)

// An Order is one that the CA has created, as it stood when asked for.
type Order struct {
	// Name is its first identifier.
	Name string
	// Account is a URL.
	Account string
	// Profile and Replaces are as the client sent them.
	Profile, Replaces string
	Created           time.Time
	// Status is ACME's: "pending", "ready", "processing", "valid" or "invalid".
	Status string
	// Leaf is nil unless it is valid.
	Leaf *x509.Certificate
}

type order struct {
	Order
	pebble *core.Order
	url    string
	body   acme.Order // of the reply that created it
}

func (o *order) now() Order {
	current := o.Order
	current.Status, _ = o.pebble.GetStatus() // it fails only for a state that Pebble never reaches
	o.pebble.RLock()
	defer o.pebble.RUnlock()
	if cert := o.pebble.CertificateObject; cert != nil {
		current.Leaf = cert.Cert
	}
	return current
}

// Orders returns the orders for a name, or if it is empty for all, oldest first.
func (ca *CA) Orders(name string) (orders []Order) {
	for _, o := range ca.allOrders() {
		if name == "" || o.Name == name {
			orders = append(orders, o.now())
		}
	}
	return orders
}

func (ca *CA) allOrders() []*order {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return slices.Clone(ca.orders)
}

func (ca *CA) newOrder(w *httptest.ResponseRecorder, r *request) {
	ca.ordering.Lock()
	defer ca.ordering.Unlock()
	if ca.repeatOrder(w, r) {
		return
	}
	if wait, limit := ca.judge(r); wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
		ca.refuse(w, http.StatusTooManyRequests, "rateLimited", limit)
		return
	}
	ca.pebble.ServeHTTP(w, r.Request)
	if w.Code != http.StatusCreated {
		return
	}
	o := &order{
		Order: Order{Name: r.name, Account: r.account, Profile: r.order.Profile, Replaces: r.order.Replaces, Created: time.Now()},
		url:   w.Header().Get("Location"),
	}
	o.pebble = ca.db.GetOrderByID(path.Base(o.url))
	_ = json.Unmarshal(w.Body.Bytes(), &o.body) // Pebble has just encoded it
	if o.Profile == "" {
		o.pebble.Lock()
		o.pebble.Profile = defaultProfile // Pebble has picked one at random
		o.pebble.Unlock()
	}
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.orders = append(ca.orders, o)
}

// repeatOrder gives an account that asks again for an order that is still open that same
// order, as Let's Encrypt does. One that says what it replaces is left for Pebble to refuse.
func (ca *CA) repeatOrder(w http.ResponseWriter, r *request) bool {
	for _, o := range ca.allOrders() {
		if o.Account != r.account || o.Profile != r.order.Profile || r.order.Replaces != "" || !slices.Equal(o.body.Identifiers, r.order.Identifiers) {
			continue
		}
		body := o.body
		body.Status = o.now().Status
		if body.Status == acme.StatusPending || body.Status == acme.StatusReady {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", o.url)
			ca.reply(w, http.StatusCreated)
			return json.NewEncoder(w).Encode(body) == nil
		}
	}
	return false
}
