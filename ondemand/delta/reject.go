package delta

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
)

// Envoy rejects a whole response, and need not say for which resource. So what was in one
// is sent again singly. What is rejected alone is not sent again, and is traced to a record:
//
//   - a secret to the domain that has the certificate;
//   - a cluster to its site;
//   - a host, which is a site's routes and a domain's label, by experiment. If Envoy takes
//     those routes for another host, or no routes at all for this one, it is the domain.
//     If it takes other routes for this one, it is the site.

// An Outcome is an Envoy's ACK or NACK, traced to a version of a record.
type Outcome struct {
	Version model.Version
	// Reason is why Envoy rejected it, or empty if it was untried and is accepted.
	Reason string
}

// Outcomes returns those that have been made since the last call. Each is made once.
func (s *Stream) Outcomes() (outcomes []Outcome) {
	outcomes, s.outcomes = s.outcomes, nil
	return outcomes
}

func (s *Stream) report(v model.Version, reason string) {
	if f := (Outcome{v, reason}); v != (model.Version{}) && !s.reported.Get(f) {
		s.reported.Put(f, true)
		s.outcomes = append(s.outcomes, f)
	}
}

// A problem is a reason for which a host lacks what it should have.
type problem struct {
	reason  string
	culprit model.Version // zero if no record is
	secret  bool
	covered bool // the site's last good version is served instead
}

func (s *Stream) blame(h *host, p problem) {
	h.problems = append(h.problems, p)
	s.report(p.culprit, p.reason)
}

// concerns reports whether p has kept a change to a record from taking effect.
func (p problem) concerns(changed model.Key) bool {
	switch {
	case p.secret:
		return changed.Kind == model.KindDomain
	case p.culprit.Key.Kind == model.KindSite:
		return changed == p.culprit.Key || changed.Kind == model.KindDomain && !p.covered
	}
	return true
}

// A choice is the routes that a host is to have.
type choice struct {
	entry Entry            // it may have turned out unknown, or not served
	body  *render.Resource // its host
	// hopeless says that Envoy has rejected everything, and keeps whatever it has.
	hopeless bool
	// tracing says that who is at fault depends on what Envoy makes of this.
	tracing bool
}

// A refusal is a candidate for a host that Envoy has rejected.
type refusal struct {
	entry   Entry
	reason  string
	certain bool // it is the site's fault
}

// choose returns the first that Envoy has not rejected of entry, the last good version of
// its site, and routes that answer 503. It blames whom it can for the others.
func (s *Stream) choose(h *host, entry Entry) choice {
	var refusals []refusal
	for {
		if entry.Site == nil {
			return choice{entry: entry, tracing: !entry.Known}
		}
		body := entry.Site.For(entry.Label)
		r := s.refusal(h, entry, body)
		if r.reason == "" {
			return s.trace(h, refusals, choice{entry: entry, body: body})
		}
		refusals = append(refusals, r)
		switch {
		case entry.Site == render.Unavailable:
			return s.trace(h, refusals, choice{entry: entry, hopeless: true})
		case len(refusals) == 1:
			entry = s.Catalog.Fallback(h.name)
		default:
			entry = entry.unavailable()
		}
	}
}

// refusal has no reason if Envoy has rejected no part of entry, whose host is body.
func (s *Stream) refusal(h *host, entry Entry, body *render.Resource) refusal {
	if reason := s.rejected.reason(content{hash: entry.Site.Host.Hash}); reason != "" {
		return refusal{entry, reason, true}
	}
	for _, want := range entry.Site.Clusters {
		reason := s.rejected.reason(content{hash: want.Hash})
		if c := s.clusters[want.Name]; reason != "" && (c == nil || c.acked == 0) {
			return refusal{entry, reason, true}
		}
	}
	return refusal{entry, s.rejected.reason(content{h.name, body.Hash}), false}
}

// trace blames whom it can for the candidates that were passed over in favour of c.
func (s *Stream) trace(h *host, refusals []refusal, c choice) choice {
	accepted := !c.hopeless && slices.ContainsFunc(h.vhosts, func(v *vhost) bool { return v.acked == c.body.Hash })
	for _, r := range refusals {
		from := r.entry.From
		switch {
		case !r.certain && (c.hopeless || from.Site == model.Version{} || s.proven(r.entry.Site)):
			s.blame(h, problem{reason: r.reason, culprit: from.Domain})
		case r.certain || accepted:
			if !r.certain {
				s.rejected.add(content{hash: r.entry.Site.Host.Hash}, r.reason)
			}
			s.blame(h, problem{reason: r.reason, culprit: from.Site, covered: c.entry.Site != render.Unavailable})
		default:
			c.tracing = true
		}
	}
	return c
}
