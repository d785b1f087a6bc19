package render

import (
	"encoding/binary"
	"fmt"
	"net/url"

	"github.com/cespare/xxhash/v2"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// The fields of a label.
const (
	tenantField   = "tenant"
	uidField      = "uid"
	metadataField = "metadata"
)

// A Label is the part of a host that is its domain's and not its site's. It is immutable.
//
// It is only data, which the listener turns into headers and log entries. Headers of
// the host's own would cost Envoy more, in memory and at each rebuild of the table.
type Label struct {
	TenantUID uint64
	fields    *Resource
}

// NewLabel returns the label of a tenant's domain. A tenant's id can be used again, and its uid cannot.
func NewLabel(tenant string, uid uint64, metadata map[string]string) *Label {
	fields := map[string]*structpb.Value{
		tenantField: structpb.NewStringValue(tenant),
		uidField:    structpb.NewStringValue(fmt.Sprintf("%016x", uid)), // as the API has it
	}
	if len(metadata) > 0 {
		form := make(url.Values, len(metadata))
		for key, value := range metadata {
			form.Set(key, value)
		}
		fields[metadataField] = structpb.NewStringValue(form.Encode())
	}
	return &Label{uid, encode(&routev3.VirtualHost{
		Metadata: &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{siteconfig.LabelKey: {Fields: fields}}},
	})}
}

// labelValue returns the format that reads a field from the label of a request's host.
func labelValue(field string) string {
	return "%METADATA(VIRTUAL_HOST:" + siteconfig.LabelKey + ":" + field + ")%"
}

// For returns the host of a domain that s serves. It copies and encodes nothing, so
// a site is still held once however many domains it has.
func (s *Site) For(l *Label) *Resource {
	var both [16]byte
	binary.BigEndian.PutUint64(both[:8], uint64(s.Host.Hash))
	binary.BigEndian.PutUint64(both[8:], uint64(l.fields.Hash))
	// Both inputs come from SHA-256, so no tenant can steer them to a collision, and a fast hash will do.
	return &Resource{
		Hash:    Hash(xxhash.Sum64(both[:]) | nonZero),
		Cost:    s.Host.Cost + l.fields.Cost - hostCost,
		content: &encoding{HostType, s.Host.body(), l.fields.body()},
	}
}
