package delta

import "github.com/shingle-proxy/shingle/internal/envoy/render"

// A trial gives Envoy routes that it may reject for one host only, its canary, in a
// response of their own. However many hosts the site has, a bad version then costs one
// rejection, and takes no neighbour with it. The trial lasts until that has been traced.
type trial struct {
	site     render.Hash
	inFlight bool
	waiters  waiters
}

// proven reports whether Envoy has accepted a site's routes for some host.
func (s *Stream) proven(site *render.Site) bool {
	r := s.routes[site.Host.Hash]
	return r != nil && r.proven
}

// inDoubt reports whether v may have an entry's routes only as their canary.
func (s *Stream) inDoubt(v *vhost, entry Entry) bool {
	return (entry.From.Untried || v.suspect || s.trials[entry.Site.Host.Hash] != nil) && !s.proven(entry.Site)
}

// volunteer reports whether h is to try a site's routes now. If not, it is synced again
// when it is worth asking again.
func (s *Stream) volunteer(h *host, site *render.Site) bool {
	if h.trial != nil && h.trial.inFlight {
		return false
	}
	s.endTrial(h) // so that no two canaries wait for each other
	if t := s.trials[site.Host.Hash]; t != nil {
		t.waiters.add(h.packedHost)
		return false
	}
	h.trial = &trial{site: site.Host.Hash, inFlight: true}
	s.trials[h.trial.site] = h.trial
	return true
}

// endTrial ends the trial for which h is the canary, if there is one.
func (s *Stream) endTrial(h *host) {
	if t := h.trial; t != nil {
		delete(s.trials, t.site)
		h.trial = nil
		s.wake(&t.waiters)
	}
}
