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
	// text has the fields that directory.lua reads, each with a space after it. None can hold a space.
	text string
	hash Hash
}

// NewLabel returns the label of a tenant's domain. A tenant's id can be used again, and its uid
// cannot. The redirect is the hostname that the domain's [Policies.DomainRedirect] leads to, if it has one.
func NewLabel(tenant string, uid uint64, redirect string, metadata map[string]string) *Label {
	form := make(url.Values, len(metadata))
	for key, value := range metadata {
		form.Set(key, value)
	}
	text := fmt.Sprintf("%s %016x %s %s ", tenant, uid, redirect, form.Encode())
	sum := sha256.Sum256([]byte(text))
	return &Label{TenantUID: uid, text: text, hash: hashFrom(sum[:])}
}

// OfWildcard returns l for a wildcard, as which the traffic of all its names counts.
func (l *Label) OfWildcard() *Label {
	return &Label{TenantUID: l.TenantUID, text: l.text + "*", hash: ^l.hash}
}

// Schemes are those by which a name is served. directory.lua reads them.
type Schemes string

// A name that is served by HTTPS alone redirects plain HTTP, and one that has no certificate is served by HTTP alone.
const (
	OnlyHTTPS   Schemes = ""
	OnlyHTTP    Schemes = "http"
	BothSchemes Schemes = "both"
)

// Stub returns the virtual host that leads a domain's requests to a route table. It is encoded
// only if it is sent.
func Stub(table string, schemes Schemes, l *Label) *Resource {
	// The inputs that a tenant has a part in come from SHA-256, so none can steer them to a collision, and a fast hash will do.
	hash := xxhash.Sum64String(table+string(schemes)) ^ uint64(l.hash)
	return &Resource{Hash: Hash(hash | nonZero), Cost: int64(stubCost + stubByteCost*len(l.text)), content: stub{table, schemes, l}}
}

type stub struct {
	table   string
	schemes Schemes
	label   *Label
}

// named has one field for the whole stub, as Envoy copies every field each time that it rebuilds the bucket.
func (s stub) named(name string) *anypb.Any {
	return note("stub", s.table+" "+s.label.text+string(s.schemes)).Named(name)
}
