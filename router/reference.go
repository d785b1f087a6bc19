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
	if v, ok := content.(versioned); ok {
		return v.GetMeta().GetUid() == ref.uid && v.GetMeta().GetGeneration() >= ref.generation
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
}

// referredKinds returns every kind that a host can depend on besides domains.
func (r *Router) referredKinds() map[model.Kind]kind {
	return map[model.Kind]kind{
		model.KindTenant:     {},
		model.KindSite:       {learned: r.learnSite},
		model.KindChain:      {immutable: true},
		model.KindRules:      {immutable: true},
		model.KindDeployment: {},
	}
}

// maxMutableInputs is how many records that can change a host can depend on: its name, the wildcard
// above that, its tenant, its site and the deployment.
const maxMutableInputs = 5

// generationOf returns that of a record, or 0 if it is absent.
func generationOf(content model.Record) int64 {
	if v, ok := content.(versioned); ok {
		return v.GetMeta().GetGeneration()
	}
	return 0
}

type versioned interface{ GetMeta() *model.Meta }
