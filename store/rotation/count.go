package rotation

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// A SecretCount is a count of secrets.
type SecretCount struct {
	// Secrets has how many there are, by the id of the key that sealed them.
	Secrets map[string]int
	// Unreadable is how many records cannot be decoded or opened. Faults says why for the first few.
	Unreadable int
	Faults     []error
}

const maxFaults = 10

// NewSecretCount returns a count of none.
func NewSecretCount() *SecretCount { return &SecretCount{Secrets: make(map[string]int)} }

// Damage returns an error that tells of the records that are unreadable, or nil if none is.
func (c *SecretCount) Damage() error {
	if c.Unreadable == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot be read:\n%w", textutil.Count(c.Unreadable, "record"), errors.Join(c.Faults...))
}

// Add takes in a value, and returns its record. It opens its secret too, unless keyring is nil.
func (c *SecretCount) Add(key string, value []byte, keyring *sealing.Keyring) proto.Message {
	kind := schema.KindOf(key)
	record, err := kind.Decode(value)
	if all, context := kind.Secrets(record); err == nil {
		for _, sealed := range all {
			c.Secrets[sealed.GetKeyId()]++
			if keyring != nil && err == nil {
				_, err = keyring.Open(sealed, context)
			}
		}
	}
	if err != nil {
		c.Unreadable++
		if len(c.Faults) < maxFaults {
			c.Faults = append(c.Faults, fmt.Errorf("%q: %w", key, err))
		}
	}
	return record
}

func countSecrets(ctx context.Context, s *store.Store, revision int64) (*SecretCount, error) {
	c := NewSecretCount()
	return c, scanSecrets(ctx, s, revision, func(key string, kv *mvccpb.KeyValue) error {
		c.Add(key, kv.GetValue(), s.Keyring())
		return nil
	})
}

func scanSecrets(ctx context.Context, s *store.Store, revision int64, visit func(string, *mvccpb.KeyValue) error) error {
	for _, class := range schema.SecretPrefixes() {
		if err := s.Scan(ctx, class, revision, visit); err != nil {
			return err
		}
	}
	return nil
}
