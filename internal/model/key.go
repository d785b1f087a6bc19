// Package model holds what the parts of Shingle say to each other: the stored
// records, their keys, and positions in the store's history.
package model

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Partitions is the number of partitions. Stored keys depend on it, so it can
// never change.
const Partitions = 1024

// A Partition is the unit in which records are copied, from 0 to Partitions-1.
type Partition uint16

// PartitionOf returns the partition that s hashes to.
func PartitionOf(s string) Partition {
	return Partition(xxhash.Sum64String(s) % Partitions)
}

// A Kind is a type of record that serving needs.
type Kind string

// The kinds, as they are spelled in stored keys.
const (
	KindTenant Kind = "tenant"
	KindSite   Kind = "site"
	KindDomain Kind = "domain"
	KindChain  Kind = "chain"
	KindRules  Kind = "rules"

	KindDeployment Kind = "deployment"

	KindChallenges Kind = "challenges"
)

// A Key names a record that serving needs.
type Key struct {
	Kind Kind
	ID   string
}

// TenantKey returns the key of a tenant.
func TenantKey(id string) Key { return Key{KindTenant, id} }

// SiteKey returns the key of a tenant's site.
func SiteKey(tenant, id string) Key { return Key{KindSite, tenant + "/" + id} }

// DomainKey returns the key of a name's serving record.
func DomainKey(name hostname.Name) Key { return Key{KindDomain, name.String()} }

// ChainKey returns the key of a chain of intermediates.
func ChainKey(id string) Key { return Key{KindChain, id} }

// ParseKey is the inverse of [Key.String]. It accepts kinds that it does not
// know, which a later release may have written.
func ParseKey(s string) (Key, bool) {
	kind, id, _ := strings.Cut(s, "/")
	return Key{Kind(kind), id}, kind != "" && id != ""
}

func (k Key) String() string { return string(k.Kind) + "/" + k.ID }

// Partition returns the partition that holds k. Sites and rules are kept with their tenant.
func (k Key) Partition() Partition {
	owner, _, _ := strings.Cut(k.ID, "/")
	return PartitionOf(owner)
}

// A Record is a *Tenant, *Site, *Domain, *Chain, *Rules, *Deployment or *Challenges. One that has been
// handed to another goroutine is never changed again.
type Record interface {
	proto.Message
	Key() Key
}

// Key implements [Record].
func (t *Tenant) Key() Key { return TenantKey(t.GetId()) }

// Key implements [Record].
func (s *Site) Key() Key { return SiteKey(s.GetTenant(), s.GetId()) }

// Key returns the key of the site referred to.
func (r *SiteRef) Key() Key { return SiteKey(r.GetTenant(), r.GetId()) }

// Key implements [Record]. All claims on a name share it, though only the
// serving record is found under it.
func (d *Domain) Key() Key { return Key{KindDomain, d.GetHostname()} }

// Key implements [Record]. It is a hash of the certificates, so equal chains
// are one record, and a record never changes.
func (c *Chain) Key() Key {
	h := sha256.New()
	for _, der := range c.GetCertificates() {
		h.Write(der) // DER carries its own length
	}
	return ChainKey(hex.EncodeToString(h.Sum(nil)[:16]))
}
