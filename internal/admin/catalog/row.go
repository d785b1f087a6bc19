package catalog

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A Table has the rows of one kind of record.
type Table byte

// The tables.
const (
	Domains Table = iota
	Deleted
	Tenants
	Sites
)

// separator sorts before all that a name can have, so "a" comes before "a.b" whatever follows it.
const separator = "\x00"

// A Row is what the index has of a record. It lies in the file, so none of it may be kept or changed.
//
// Its key is its table, its partition, a scope and its [Row.Key]. With the partition first, a load
// from etcd writes each page once. Every row is there twice: in its tenant's scope, so that a
// tenant's list reads nothing of other tenants', and in the empty one.
type Row struct {
	// Key orders the rows of a table: by name, and then by tenant.
	Key []byte
	// Name is a hostname, a tenant's id, or "tenant/site".
	Name   []byte
	Tenant []byte
	// Alias is the hostname in Unicode if that differs, or the tenant's display name after [Fold].
	Alias []byte
	// Site is a domain's, as "tenant/site".
	Site []byte

	until int64 // see [wellUntil]; of a deleted domain, when it is purged
}

// A Ref names the record of a row, and may be kept.
type Ref struct {
	Name, Tenant string
	// Variant follows the name in the key of a deleted domain that has been superseded.
	Variant string
}

// Ref returns the names in r.
func (r *Row) Ref() Ref {
	key, name, tenant := string(r.Key), len(r.Name), len(r.Name)+len(separator)+len(r.Tenant)
	return Ref{Name: key[:name], Tenant: key[name+len(separator) : tenant], Variant: strings.TrimPrefix(key[tenant:], separator)}
}

// Key returns the [Row.Key] of the row.
func (r Ref) Key() string {
	if r.Variant == "" {
		return r.Name + separator + r.Tenant
	}
	return r.Name + separator + r.Tenant + separator + r.Variant
}

// Fold gives text the form in which names are compared: without case, width or combining marks
// that have a composed form. That is nearly what IDNA does to a hostname.
func Fold(text string) string { return strings.ToLower(norm.NFKC.String(text)) }

func scopePrefix(table Table, p model.Partition, tenant string) []byte {
	prefix := binary.BigEndian.AppendUint16([]byte{byte(table)}, uint16(p))
	return append(append(prefix, tenant...), separator...)
}

func (r *Row) cells(table Table, p model.Partition, variant string) []cell {
	ref := Ref{string(r.Name), string(r.Tenant), variant}
	value := binary.BigEndian.AppendUint64(nil, uint64(r.until))
	value = slices.Concat(value, r.Site, []byte(separator), r.Alias)
	return []cell{
		{names, string(scopePrefix(table, p, "")) + ref.Key(), value},
		{names, string(scopePrefix(table, p, ref.Tenant)) + ref.Key(), value},
	}
}

// parse is the inverse of [Row.cells], for a key less its scope. It runs for every row of a list.
func (r *Row) parse(key, value []byte) {
	r.Key, r.until = key, int64(binary.BigEndian.Uint64(value))
	r.Name, key = cut(key)
	r.Tenant, _ = cut(key)
	r.Site, r.Alias = cut(value[8:])
}

func cut(b []byte) (before, after []byte) {
	if i := bytes.IndexByte(b, separator[0]); i >= 0 {
		return b[:i], b[i+1:]
	}
	return b, nil
}
