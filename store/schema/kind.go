package schema

import (
	"iter"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A Kind is one form of key, and what its values hold.
type Kind struct {
	// Pattern is how its keys are spelled.
	Pattern string
	// Transient keys speak of the running deployment, and not of what it stores.
	Transient bool
	// BackedUp keys are among the entries of a backup.
	BackedUp bool

	segments []string      // of Pattern
	record   proto.Message // a nil pointer of the values' type; nil if they hold no record
	secrets  func(proto.Message) ([]*model.Sealed, string)
	hashed   func(id string) string // the part of an id that decides its partition
}

var (
	kinds       []*Kind
	servedKinds = make(map[model.Kind]*Kind)
	// unknown is the kind of a key that only a later release knows. Backups carry it as it is.
	unknown = &Kind{BackedUp: true}
)

type option func(*Kind)

func transient(k *Kind)   { k.Transient, k.BackedUp = true, false }
func notBackedUp(k *Kind) { k.BackedUp = false }

// sealing says where a record has its secret, and the context that the secret is sealed in.
func sealing[M proto.Message](find func(M) (*model.Sealed, string)) option {
	return sealingAll(func(m M) ([]*model.Sealed, string) {
		sealed, context := find(m)
		return []*model.Sealed{sealed}, context
	})
}

// sealingAll is [sealing] for a record that can have several.
func sealingAll[M proto.Message](find func(M) ([]*model.Sealed, string)) option {
	return func(k *Kind) {
		k.secrets = func(m proto.Message) ([]*model.Sealed, string) { return find(m.(M)) }
	}
}

// partitionedBy replaces the usual rule, by which an id is hashed up to its first slash, so
// that a site lies in its tenant's partition.
func partitionedBy(hashed func(id string) string) option { return func(k *Kind) { k.hashed = hashed } }

// markers declares keys whose values hold no record.
func markers(pattern string, options ...option) *Kind {
	k := &Kind{Pattern: pattern, BackedUp: true, segments: strings.Split(pattern, "/"), hashed: beforeSlash}
	for _, apply := range options {
		apply(k)
	}
	kinds = append(kinds, k)
	return k
}

// records declares keys whose values hold an M.
func records[M proto.Message](pattern string, options ...option) *Kind {
	var none M
	k := markers(pattern, options...)
	k.record = none
	return k
}

// served declares records that shards copy.
func served[M model.Record](kind model.Kind, options ...option) *Kind {
	servedKinds[kind] = records[M](servingPrefix+"P/"+string(kind)+"/<id>", options...)
	return servedKinds[kind]
}

func beforeSlash(id string) string {
	owner, _, _ := strings.Cut(id, "/")
	return owner
}

// All yields every kind.
func All() iter.Seq[*Kind] { return slices.Values(kinds) }

// KindOf returns the kind of a key. That of a key which only a later release knows has no pattern.
func KindOf(key string) *Kind {
	for _, k := range kinds {
		if k.matches(key) {
			return k
		}
	}
	return unknown
}

// matches compares key with the pattern as far as the first id.
func (k *Kind) matches(key string) bool {
	for _, want := range k.segments {
		if isID(want) {
			break
		}
		var got string
		got, key, _ = strings.Cut(key, "/")
		if got != want && want != "P" {
			return false
		}
	}
	return true
}

func isID(segment string) bool { return segment[0] == '<' }

// New returns an empty record of the kind, or nil if its values hold none.
func (k *Kind) New() proto.Message {
	if k.record == nil {
		return nil
	}
	return k.record.ProtoReflect().New().Interface()
}

// Holds reports whether m is of the type that the kind's values hold.
func (k *Kind) Holds(m proto.Message) bool { return reflect.TypeOf(m) == reflect.TypeOf(k.record) }

// Decode returns the record in a value, or nil for a kind that has none.
func (k *Kind) Decode(value []byte) (proto.Message, error) {
	record := k.New()
	if record == nil {
		return nil, nil
	}
	return record, Decode(value, record)
}

// Secrets returns those in a record of the kind, and the context that they are sealed in.
func (k *Kind) Secrets(record proto.Message) (sealed []*model.Sealed, context string) {
	if k.secrets != nil {
		sealed, context = k.secrets(record)
	}
	return slices.DeleteFunc(sealed, func(s *model.Sealed) bool { return s == nil }), context
}

// SecretPrefixes returns, in order, the prefixes of the keys whose records can have a secret.
func SecretPrefixes() (prefixes []string) {
	for _, k := range kinds {
		if k.secrets != nil {
			prefixes = append(prefixes, k.Key())
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}
