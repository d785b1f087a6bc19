package store

import (
	"crypto/rand"
	"encoding/binary"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// NewUID returns a random id that is never zero.
func NewUID() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.BigEndian.Uint64(b[:]) | 1<<63
}

// Annotate writes back a serving record without raising its generation or update time. So a note
// of Shingle's own, such as a NACK, does not change the etag that a client holds.
func Annotate(tx *Tx, key model.Key, record versioned) error {
	record.GetMeta().Epoch, record.GetMeta().Revision = 0, 0
	return tx.Put(schema.Serving(key), record)
}

// A versioned record is a tenant, site or domain.
type versioned interface {
	proto.Message
	GetMeta() *model.Meta
}

// NextMeta returns the Meta for a record that takes the place of one with old,
// which is nil if there is none. A record that brings no uid claims to be new,
// and ok is false if it is not.
func (tx *Tx) NextMeta(old, proposed *model.Meta) (next *model.Meta, ok bool) {
	now := tx.now.UnixMilli()
	if old == nil {
		next = &model.Meta{Uid: NewUID(), CreateUnixMilli: now, RequestDigest: proposed.GetRequestDigest()}
	} else {
		next = proto.CloneOf(old)
	}
	next.Generation++
	next.Manager = proposed.GetManager()
	next.UpdateUnixMilli = now
	next.Epoch, next.Revision = 0, 0
	tx.touched = append(tx.touched, next)
	return next, old == nil || old.GetUid() == proposed.GetUid()
}

// Touch has the commit write its position into meta, which is that of a record that it deletes.
func (tx *Tx) Touch(meta *model.Meta) { tx.touched = append(tx.touched, meta) }
