package membership

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// The stored keys are the one that seals now, the next, and the last. A key is handed out a period
// before it seals, so every Envoy can open what any other has sealed.
const (
	presentKey = iota
	nextKey
	lastKey
	ticketKeys
)

// TicketKeys returns the fleet's keys for session tickets, and when they were made. It first rotates them if
// that is due, and replaces them if they cannot be read.
func TicketKeys(ctx context.Context, s *store.Store, now time.Time) (keys [][]byte, rotated time.Time, err error) {
	err = s.Update(ctx, func(tx *store.Tx) error {
		stored := new(model.TicketKeys)
		if _, err := tx.Get(schema.TicketKeys.Key(), stored); err != nil {
			return err
		}
		opened, _ := tx.Keyring().Open(stored.GetKeys(), schema.TicketContext) // there may be none yet
		keys, rotated = slices.Collect(slices.Chunk(opened, model.TicketKeySize)), time.Unix(stored.GetRotateUnix(), 0)
		switch age := now.Sub(rotated); {
		case len(keys) != ticketKeys || age >= 2*model.TicketKeyPeriod:
			keys = [][]byte{newTicketKey(), newTicketKey(), newTicketKey()}
		case age >= model.TicketKeyPeriod:
			keys = [][]byte{presentKey: keys[nextKey], nextKey: newTicketKey(), lastKey: keys[presentKey]}
		default:
			return nil
		}
		rotated = time.Unix(now.Unix(), 0)
		sealed := tx.Keyring().Seal(slices.Concat(keys...), schema.TicketContext)
		return tx.Put(schema.TicketKeys.Key(), &model.TicketKeys{Keys: sealed, RotateUnix: now.Unix()})
	})
	return keys, rotated, err
}

func newTicketKey() []byte {
	key := make([]byte, model.TicketKeySize)
	rand.Read(key)
	return key
}
