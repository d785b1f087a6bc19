package store

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A keyKind is one form of key in the [layout], for code that reads the whole store.
type keyKind struct {
	// pattern is how its keys start, beneath the root. P stands for a partition.
	pattern string
	// record is of the type of its values. It is nil if they hold none.
	record proto.Message
	// transient keys speak of the running cluster, and are in no backup.
	transient bool
}

var keyKinds = []keyKind{
	{pattern: "serving/P/domain/", record: new(model.Domain)},
	{pattern: "serving/P/tenant/", record: new(model.Tenant)},
	{pattern: "serving/P/site/", record: new(model.Site)},
	{pattern: "serving/P/chain/", record: new(model.Chain)},
	{pattern: "serving/P/challenges/", record: new(model.Challenges)},
	{pattern: "index/"},
	{pattern: "event/", record: new(model.EventRecord)},
	{pattern: "events/head", record: new(model.EventHead)},
	{pattern: "events/tail", record: new(model.EventTail)},
	{pattern: "claim/", record: new(model.Domain)},
	{pattern: "usage/", record: new(model.Usage)},
	{pattern: "history/", record: new(model.HistoryEntry)},
	{pattern: "token/", record: new(model.Token)},
	{pattern: "order/", record: new(model.Order)},
	{pattern: "allowance/", record: new(model.Allowance)},
	{pattern: "deleted/", record: new(model.DeletedDomain)},
	{pattern: "purge/"},
	{pattern: "sweep/"},
	{pattern: "review/"},
	{pattern: "status/", record: new(model.Status)},
	{pattern: "check/", record: new(model.Check)},
	{pattern: "edges", record: new(model.Edges)},
	{pattern: "identity", record: new(model.Identity)},
	{pattern: "authority", record: new(model.Authority)},
	{pattern: "issuing/account/", record: new(model.Account)},
	{pattern: "issuing/control", record: new(model.IssuingControl)},
	{pattern: "issuing/sooner/"},
	{pattern: "issuing/outlook/", record: new(model.Outlook), transient: true},
	{pattern: "cluster/roster", record: new(model.Roster), transient: true},
	{pattern: "cluster/alive/", transient: true},
	{pattern: "cluster/knock/", transient: true},
	{pattern: "cluster/keys/", record: new(model.Presence), transient: true},
	{pattern: "writer/", transient: true},
	{pattern: "fleet/", transient: true},
	{pattern: "restoring", record: new(model.Identity), transient: true},
}

// kindOf returns the kind of a key beneath the root. That of a key which only a later
// release knows is the zero keyKind.
func kindOf(key string) keyKind {
	for _, kind := range keyKinds {
		class, rest, partitioned := strings.Cut(kind.pattern, "P/")
		if after, ok := strings.CutPrefix(key, class); ok &&
			(!partitioned || len(after) > partitionWidth && strings.HasPrefix(after[partitionWidth:], rest)) {
			return kind
		}
	}
	return keyKind{}
}

// decode returns the record in a value, or nil for a kind that has none.
func (k keyKind) decode(value []byte) (proto.Message, error) {
	if k.record == nil {
		return nil, nil
	}
	record := k.record.ProtoReflect().New().Interface()
	return record, decode(value, record)
}

// secretClasses are the starts of the keys whose records can have a secret.
var secretClasses = []string{"authority", "claim/", "deleted/", "issuing/account/", "order/", "serving/"}

// secretOf returns the secret in a record, or nil, and the context that it is sealed in.
// The identity's key check is no secret.
func secretOf(record proto.Message) (sealed *model.Sealed, context string) {
	switch r := record.(type) {
	case *model.Domain:
		return r.GetCertificate().GetKey(), domainContext(r)
	case *model.DeletedDomain:
		return secretOf(r.GetDomain())
	case *model.Order:
		return r.GetAttempt().GetKey(), orderContext(r)
	case *model.Account:
		return r.GetKey(), accountContext(r.GetId())
	case *model.Authority:
		return r.GetKey(), authorityContext
	}
	return nil, ""
}
