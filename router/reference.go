package router

import "github.com/shingle-proxy/shingle/internal/model"

// A reference is how a domain names another record that it is served from. The zero
// reference names none.
type reference struct {
	key model.Key
	// uid is zero if any record under the key will do, as for a chain, whose key is its hash.
	uid uint64
	// generation is the least that will do.
	generation int64
}

// fits reports whether content is the record that ref names. The store lets nothing refer to a
// record that is gone, so if it is not, one of the copies is behind: partitions move on independently.
func (ref reference) fits(content model.Record) bool {
	if versioned, ok := content.(interface{ GetMeta() *model.Meta }); ok {
		return versioned.GetMeta().GetUid() == ref.uid && versioned.GetMeta().GetGeneration() >= ref.generation
	}
	return content != nil
}

// A kind says what is special about a kind of record that domains refer to.
type kind struct {
	// immutable records never change, so no answer for one can be out of date.
	immutable bool
	// learned is called with each new answer, and reports whether the hosts that could use the last
	// one have to look again. Without it they do.
	learned func(*record) bool
	// released, if set, is called when no host needs the record any more.
	released func(*record)
}

// referredKinds returns every kind that a [reference] can name.
func (r *Router) referredKinds() map[model.Kind]kind {
	return map[model.Kind]kind{
		model.KindTenant: {},
		model.KindSite:   {learned: r.learnSite, released: r.dropSite},
		model.KindChain:  {immutable: true},
	}
}

// maxInputs is how many records a host can depend on: its name, the wildcard above that, and
// one of each kind.
func (r *Router) maxInputs() int { return 2 + len(r.kinds) }
