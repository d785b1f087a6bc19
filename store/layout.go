package store

import (
	"fmt"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A layout is a store's root, "<prefix>/v1/", and spells the keys beneath it.
// P is a partition, as three hexadecimal digits.
//
//	identity
//	authority                        the local CA
//	serving/P/<kind>/<id>            all that shards copy
//	claim/P/<hostname>/<tenant>      a domain that is not verified
//	index/P/<tenant>/P/<hostname>    empty; one per domain, under the tenant's partition and its own
//	usage/<kind>/P/<id>              counts; those of tenants and sites are also their index
//	usage/origin/P/<tenant>/<hash>   how many of the tenant's sites have an origin
//	history/P/<tenant>/<site>/<uid>/<version>   both numbers as 16 hexadecimal digits
//	token/P/<id>
//	order/P/<hostname>               a certificate that is being got by ACME, or could not be
//	allowance/P/<id>                 what has been drawn on one of the CA's limits
//	issuing/...                      ACME accounts, the operator's control, and each shard's outlook
//	deleted/P/<tenant>/<hostname>    a domain that can be restored; a superseded one has ~<uid> too
//	purge/P/<tenant>/<time>/<hostname>   empty; the same, in the order in which they are due
//	sweep/<time>/P/<tenant>          empty; some of the tenant's are due by then
//	review/P/<tenant>/<wildcard>     empty; the proofs of the names beneath it have yet to follow it
//	event/<segment>/<random>         the events of one transaction
//	events/head, events/tail         the ends of that log
//	status/P/<hostname>/<tenant>     what is wrong with a claim, if anything is
//	check/P/<hostname>/<tenant>      a claim that is being checked with backoff
//	edges                            what domains have been told to point at
//	cluster/...                      the roster, and each shard's lease, keys and any knock on its id
//	fleet/<kind>/<instance>/<id>     empty; a router or Envoy that may be serving
//	writer/<id>                      empty; put by each commit of one process, as its [stamp]
//	restoring                        in place of the identity, until a restore is complete
//
// A new form of key needs a line in [keyKinds].
type layout string

// within returns the prefix of partition p of a class of keys.
func within(class string, p model.Partition) string {
	const digits = "0123456789abcdef" // by hand, as every key of every transaction comes this way
	return class + string([]byte{digits[p>>8], digits[p>>4&0xf], digits[p&0xf], '/'})
}

// partitionWidth is the length of what within adds.
const partitionWidth = len("000/")

func (l layout) identity() string  { return string(l) + "identity" }
func (l layout) authority() string { return string(l) + "authority" }

func (l layout) partition(p model.Partition) string { return within(string(l)+"serving/", p) }
func (l layout) serving(k model.Key) string         { return l.partition(k.Partition()) + k.String() }

func (l layout) claims(name string) string {
	return within(string(l)+"claim/", model.PartitionOf(name)) + name + "/"
}
func (l layout) claim(name, tenant string) string { return l.claims(name) + tenant }

// domain returns where d is kept: moving it is what makes it serve.
func (l layout) domain(d *model.Domain) string {
	if d.Verified() {
		return l.serving(d.Key())
	}
	return l.claim(d.GetHostname(), d.GetTenant())
}

func (l layout) indexes() string { return string(l) + "index/" }
func (l layout) index(tenant string) string {
	return within(l.indexes(), model.PartitionOf(tenant)) + tenant + "/"
}

func (l layout) indexEntry(d *model.Domain) string {
	return within(l.index(d.GetTenant()), d.Key().Partition()) + d.GetHostname()
}

func (l layout) usages(kind model.Kind) string { return string(l) + "usage/" + string(kind) + "/" }
func (l layout) usage(k model.Key) string      { return within(l.usages(k.Kind), k.Partition()) + k.ID }

// history returns the prefix of the versions of s, and of no other site of its name.
func (l layout) history(s *model.Site) string {
	return fmt.Sprintf("%s%s/%016x/", within(string(l)+"history/", s.Key().Partition()), s.Key().ID, s.GetMeta().GetUid())
}

func (l layout) version(s *model.Site, n int64) string {
	return fmt.Sprintf("%s%016x", l.history(s), n)
}

func (l layout) tokens() string { return string(l) + "token/" }

// token returns a token's key, or given only the owner part of an id, the
// prefix of all that owner's tokens.
func (l layout) token(id string) string {
	return within(l.tokens(), model.PartitionOf(ownerOf(id))) + id
}
