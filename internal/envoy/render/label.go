package render

import (
	"crypto/sha256"
	"fmt"
	"net/url"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/types/known/anypb"
)

// A Label is what a stub says of its domain. It is immutable.
type Label struct {
	TenantUID uint64
	// text has the fields that directory.lua reads, with spaces between. None can hold a space.
	text string
	hash Hash
}

// NewLabel returns the label of a tenant's domain. A tenant's id can be used again, and its uid
// cannot. The redirect is the hostname that the domain's [DomainRedirect] leads to, if it has one.
func NewLabel(tenant string, uid uint64, redirect string, metadata map[string]string) *Label {
	form := make(url.Values, len(metadata))
	for key, value := range metadata {
		form.Set(key, value)
	}
	text := fmt.Sprintf("%s %016x %s %s", tenant, uid, redirect, form.Encode())
	sum := sha256.Sum256([]byte(text))
	return &Label{TenantUID: uid, text: text, hash: hashFrom(sum[:])}
}

// Stub returns the virtual host that leads a domain's requests to a route table. It is encoded
// only if it is sent.
func Stub(table string, l *Label) *Resource {
	// Both inputs come from SHA-256, so no tenant can steer them to a collision, and a fast hash will do.
	hash := xxhash.Sum64String(table) ^ uint64(l.hash)
	return &Resource{Hash: Hash(hash | nonZero), Cost: int64(stubCost + stubByteCost*len(l.text)), content: stub{table, l}}
}

type stub struct {
	table string
	label *Label
}

// named has one field for the whole stub, as Envoy copies every field each time that it rebuilds the bucket.
func (s stub) named(name string) *anypb.Any {
	return note("stub", s.table+" "+s.label.text).Named(name)
}
