package acmetest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"

	"github.com/letsencrypt/pebble/v2/acme"
	"github.com/letsencrypt/pebble/v2/core"
)

// Pebble's paths, which it does not export.
const (
	noncePath   = "/nonce-plz"
	renewalPath = "/draft-ietf-acme-ari-03/renewalInfo/"
)

var steps = map[string]Step{
	"sign-me-up": NewAccount, "order-plz": NewOrder, "authZ": Authorization, "chalZ": Challenge, "finalize-order": Finalize, "certZ": Certificate,
	"revoke-cert": Revoke,
}

// A request is one to the CA, with what the front needs to know of it. Only Pebble checks
// its signature.
type request struct {
	*http.Request
	step    Step   // empty for any that is none
	name    string // the first of its order
	account string
	order   acme.Order // that a NewOrder asks for
}

func (ca *CA) serve(w http.ResponseWriter, raw *http.Request) {
	if ca.down.Load() {
		panic(http.ErrAbortHandler)
	}
	r := ca.parse(raw)
	ca.pause(r, Before)
	reply := httptest.NewRecorder()
	switch problem := ca.takeRefusal(r.step); {
	case problem != nil:
		ca.refuse(reply, problem.HTTPStatus, problem.Type, problem.Detail)
	case r.step == NewOrder:
		ca.newOrder(reply, r)
	case r.step == Challenge:
		ca.challenge(reply, r)
	case r.step == Finalize && ca.isForbidden(r.name):
		ca.refuse(reply, http.StatusForbidden, "caa", "CAA record for "+r.name+" prevents issuance")
	case r.step == Certificate && strings.Contains(r.URL.Path, "/alternate/"):
		ca.shortChain(reply, raw)
	case strings.HasPrefix(r.URL.Path, renewalPath):
		ca.renewalInfo(reply, raw)
	default:
		ca.pebble.ServeHTTP(reply, raw)
	}
	ca.addWait(reply.Header(), r.step)
	ca.pause(r, After)
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w) // it fails only if the client has gone
}

// parse leaves it to Pebble to complain of what is malformed.
func (ca *CA) parse(raw *http.Request) *request {
	body, _ := io.ReadAll(raw.Body)
	raw.Body = io.NopCloser(bytes.NewReader(body))
	var jws struct{ Protected, Payload string }
	_ = json.Unmarshal(body, &jws)
	var header struct{ KID string }
	decodePart(jws.Protected, &header)

	kind, id, _ := strings.Cut(strings.TrimPrefix(raw.URL.Path, "/"), "/")
	r := &request{Request: raw, step: steps[kind], account: header.KID}
	switch r.step {
	case NewOrder:
		decodePart(jws.Payload, &r.order)
		if len(r.order.Identifiers) > 0 {
			r.name = r.order.Identifiers[0].Value
		}
	case Authorization:
		if authz := ca.db.GetAuthorizationByID(id); authz != nil {
			r.name = firstName(authz.Order)
		}
	case Challenge:
		if challenge := ca.db.GetChallengeByID(id); challenge != nil {
			r.name = firstName(challenge.Authz.Order)
		}
	case Finalize:
		r.name = firstName(ca.db.GetOrderByID(id))
	case Revoke:
		var payload struct{ Certificate string }
		decodePart(jws.Payload, &payload)
		ca.mu.Lock()
		ca.revokers[payload.Certificate] = r.account
		ca.mu.Unlock()
	case Certificate:
		if cert := ca.db.GetCertificateByID(path.Base(id)); cert != nil && len(cert.Cert.DNSNames) > 0 {
			r.name = cert.Cert.DNSNames[0]
		}
	}
	return r
}

func decodePart[T any](part string, into *T) {
	text, _ := base64.RawURLEncoding.DecodeString(part)
	_ = json.Unmarshal(text, into)
}

func firstName(o *core.Order) string {
	if o == nil {
		return ""
	}
	o.RLock()
	defer o.RUnlock()
	return o.Identifiers[0].Value
}

// refuse replies with an ACME problem of the given type.
func (ca *CA) refuse(w http.ResponseWriter, status int, kind, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	ca.reply(w, status)
	_ = json.NewEncoder(w).Encode(acme.ProblemDetails{Type: "urn:ietf:params:acme:error:" + kind, Detail: detail, HTTPStatus: status}) //nolint:errchkjson // w is a recorder.
}

// reply starts a reply of the front's own, with a nonce that Pebble will take.
func (ca *CA) reply(w http.ResponseWriter, status int) {
	ask, nonce := httptest.NewRequest(http.MethodHead, noncePath, nil), httptest.NewRecorder()
	ask.Header.Set("User-Agent", "acmetest")
	ca.pebble.ServeHTTP(nonce, ask)
	w.Header().Set("Replay-Nonce", nonce.Header().Get("Replay-Nonce"))
	w.WriteHeader(status)
}

// SetDown sets whether every request has its connection cut.
func (ca *CA) SetDown(down bool) { ca.down.Store(down) }

// RefuseNext has the next request of a step answered with an ACME problem of a kind, such as "malformed".
func (ca *CA) RefuseNext(step Step, status int, kind, detail string) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.refusals[step] = &acme.ProblemDetails{Type: kind, Detail: detail, HTTPStatus: status}
}

func (ca *CA) takeRefusal(step Step) *acme.ProblemDetails {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	problem := ca.refusals[step]
	delete(ca.refusals, step)
	return problem
}

// ForbidByCAA sets whether orders for name are refused when they are finalized, as if the
// CA had found a CAA record for another.
func (ca *CA) ForbidByCAA(name string, forbid bool) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.forbidden[name] = forbid
}

func (ca *CA) isForbidden(name string) bool {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.forbidden[name]
}
