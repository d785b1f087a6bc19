package model

import (
	"cmp"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/certs"
)

// A Position is a point in the store's history. The zero Position is before all
// others.
type Position struct {
	Epoch    int64 // see Identity
	Revision int64 // etcd's
}

// Before reports whether p is earlier than q.
func (p Position) Before(q Position) bool {
	return p.Epoch < q.Epoch || p.Epoch == q.Epoch && p.Revision < q.Revision
}

// Compare returns -1, 0 or 1 as p is before, at or after q.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, q.Epoch), cmp.Compare(p.Revision, q.Revision))
}

// Max returns the later of p and q.
func (p Position) Max(q Position) Position {
	if p.Before(q) {
		return q
	}
	return p
}

func (p Position) String() string {
	return strconv.FormatInt(p.Epoch, 36) + "." + strconv.FormatInt(p.Revision, 36)
}

// ParsePosition is the inverse of [Position.String].
func ParsePosition(s string) (Position, bool) {
	e, r, _ := strings.Cut(s, ".")
	epoch, err1 := strconv.ParseInt(e, 36, 64)
	revision, err2 := strconv.ParseInt(r, 36, 64)
	if err1 != nil || err2 != nil {
		return Position{}, false
	}
	return Position{epoch, revision}, true
}

// Position returns the position of the record's latest write.
func (m *Meta) Position() Position { return Position{m.GetEpoch(), m.GetRevision()} }

// A Change is one write to one record.
type Change struct {
	Key      Key
	Position Position
}

// Token returns c as the API's opaque change token.
func (c Change) Token() string {
	return base64.RawURLEncoding.EncodeToString([]byte(c.Position.String() + " " + c.Key.String()))
}

// ParseChange is the inverse of [Change.Token].
func ParseChange(token string) (Change, error) {
	text, err := base64.RawURLEncoding.DecodeString(token)
	p, k, _ := strings.Cut(string(text), " ")
	position, positionOK := ParsePosition(p)
	key, keyOK := ParseKey(k)
	if err != nil || !positionOK || !keyOK {
		return Change{}, errors.New("not a change token that this API returned")
	}
	return Change{key, position}, nil
}

// An Answer says that a record is present or absent. A shard that cannot tell
// gives no Answer at all.
type Answer struct {
	Key Key
	// Position is how far the record's partition was complete. Of two answers
	// for one key, the later is the true one.
	Position Position
	// Record is nil if there is none.
	Record Record
	// PrivateKey is the opened key of a domain's certificate.
	PrivateKey certs.Key
	// Secrets are those of a site or of rules, opened.
	Secrets *Secrets
}
