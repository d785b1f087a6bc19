package render

import (
	"encoding/binary"
	"net/url"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

// The headers that tell an origin whose request it has.
const (
	TenantHeader   = "x-shingle-tenant"
	MetadataHeader = "x-shingle-metadata"
)

// A Label is the part of a host that is its domain's and not its site's. It is immutable.
type Label struct{ fields *Resource }

// NewLabel returns the label of a tenant's domain.
func NewLabel(tenant string, metadata map[string]string) *Label {
	headers := map[string]string{TenantHeader: tenant}
	if len(metadata) > 0 {
		form := make(url.Values, len(metadata))
		for key, value := range metadata {
			form.Set(key, value)
		}
		headers[MetadataHeader] = form.Encode()
	}
	return &Label{encode(&routev3.VirtualHost{
		RequestHeadersToAdd: setHeaders(headers),
		// For the access log: a request that goes to no origin gets no headers.
		Metadata: &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{
			metadataKey: {Fields: map[string]*structpb.Value{"tenant": structpb.NewStringValue(tenant)}},
		}},
	})}
}

// For returns the host of a domain that s serves. It copies and encodes nothing, so
// a site is still held once however many domains it has.
func (s *Site) For(l *Label) *Resource {
	var both [16]byte
	binary.BigEndian.PutUint64(both[:8], uint64(s.Host.Hash))
	binary.BigEndian.PutUint64(both[8:], uint64(l.fields.Hash))
	return &Resource{Hash: hashOf(both[:]), typeURL: HostType, body: s.Host.body, tail: l.fields.body}
}
