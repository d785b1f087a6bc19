package catalog

import (
	"bytes"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// A View is the catalog at one moment. It belongs to the function that it was given to.
// It is a [store.StandIn], whose values are digests.
type View struct {
	buckets buckets
	cursors [bucketCount]*bolt.Cursor // for look-ups, which would otherwise allocate one each
	scratch []byte
	lender  lender // the last wildcard that was found

	rows, records int // how many have been read
}

// A lender is a wildcard, and the terms on which the names beneath it are well.
type lender struct {
	parent, tenant string
	sound, shared  bool
}

// Work returns how many rows and how many digests have been read.
func (v *View) Work() (rows, records int) { return v.rows, v.records }

func (v *View) cursor(bucket int) *bolt.Cursor {
	if v.cursors[bucket] == nil {
		v.cursors[bucket] = v.buckets[bucket].Cursor()
	}
	return v.cursors[bucket]
}

// Covers implements [store.StandIn]. It has every background check be absent, as no filter asks
// when the next one is.
func (v *View) Covers(key string) bool { return covers(key) || schema.KindOf(key) == schema.Checks }

// Value implements [store.StandIn].
func (v *View) Value(key string) []byte {
	v.records++
	return get(v.cursor(digests), key)
}

// Restorable reports whether the deleted domain of r is within its time.
func (r *Row) Restorable(now time.Time) bool { return now.UnixMilli() < r.until }

// Well reports whether the domain of r is sure to be active, with no problem and no rejection,
// unless the operator is having certificates reissued. That is so of most, and takes no digest to tell.
func (v *View) Well(r *Row, now time.Time) bool {
	return (now.UnixMilli() < r.until || r.until == wellIfBorrows && v.borrows(r)) &&
		!v.troubled(r.Key) && !v.troubled(r.Tenant) && !v.troubled(r.Site)
}

func (v *View) troubled(subject []byte) bool {
	v.scratch = append(append(v.scratch[:0], subject...), separator...)
	key, _ := seek(v.cursor(troubles), v.scratch)
	return bytes.HasPrefix(key, v.scratch)
}

// borrows reports whether the name of r is served with the certificate of a wildcard that no Envoy has rejected.
func (v *View) borrows(r *Row) bool {
	label, parent, _ := bytes.Cut(r.Name, []byte("."))
	if string(label) == "*" {
		return false
	}
	if string(parent) != v.lender.parent {
		wildcard := new(model.Domain)
		if schema.Decode(v.Value(schema.Serving(model.Key{Kind: model.KindDomain, ID: "*." + string(parent)})), wildcard) != nil {
			return false
		}
		v.lender = lender{string(parent), wildcard.GetTenant(), wildcard.GetCertificate() != nil && wildcard.GetRejection() == nil, wildcard.GetShared()}
	}
	return v.lender.sound && (v.lender.shared || v.lender.tenant == string(r.Tenant))
}
