// Package sealing holds the key-encryption keys, and seals and opens the secrets in records.
package sealing

import (
	"errors"
	"fmt"
	"maps"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// ErrWrongKey means that the keyring cannot open a secret.
var ErrWrongKey = errors.New("wrong key-encryption key")

// A Keyring holds key-encryption keys. Each opens what it sealed, as a secret carries its
// key's id. Which of them seals is for the store's identity to say, so that a key can be
// handed to every process before any uses it. It is safe for concurrent use.
type Keyring struct {
	keys *keySet

	mu      sync.Mutex
	sealing string
	asOf    model.Position // of the identity that said so
}

// ParseKeyring returns the keyring in the content of a key file.
func ParseKeyring(file []byte) (*Keyring, error) {
	keys, err := keyfile.Parse(file)
	return newKeyring("", keys, err)
}

// ReadKeyFile returns the keyring in the file at path. It takes in keys that are added
// to the file later.
func ReadKeyFile(path string) (*Keyring, error) {
	keys, err := keyfile.Read(path)
	return newKeyring(path, keys, err)
}

func newKeyring(path string, keys [][]byte, err error) (*Keyring, error) {
	if err != nil {
		return nil, err
	}
	set := &keySet{path: path}
	if err := set.replace(keys); err != nil {
		return nil, err
	}
	return &Keyring{keys: set, sealing: keyfile.ID(keys[0])}, nil
}

// Fork returns a keyring with the same keys, for one store to direct.
func (k *Keyring) Fork() *Keyring { return &Keyring{keys: k.keys, sealing: k.ID()} }

// With returns a keyring that also opens what other does. It reads no file again.
func (k *Keyring) With(other *Keyring) *Keyring {
	byID := maps.Clone(*k.keys.byID.Load())
	maps.Copy(byID, *other.keys.byID.Load())
	both := new(keySet)
	both.byID.Store(&byID)
	return &Keyring{keys: both, sealing: k.ID()}
}

// ID returns the id of the key that seals: the file's first, until a store has been read.
func (k *Keyring) ID() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.sealing
}

// Reload reads the key file again, and returns the ids of the keys that are in it now.
func (k *Keyring) Reload() ([]string, error) { return k.keys.reload() }

// Has reports whether k holds the key with the given id.
func (k *Keyring) Has(id string) bool { return k.keys.find(id) != nil }

// IdentityContext is that of the check in a store's identity.
const IdentityContext = "identity"

// KeyCheck returns that of an identity which needs the given keys, of which the first seals.
func (k *Keyring) KeyCheck(needed []string) (*model.Sealed, error) {
	check, err := proto.Marshal(&model.KeyCheck{RetiringKeyIds: needed[1:]})
	if err != nil {
		return nil, err
	}
	return k.SealUnder(needed[0], check, IdentityContext), nil
}

// Unlock is the inverse of keyCheck. It fails unless k holds all those keys.
func (k *Keyring) Unlock(identity *model.Identity) (needed []string, err error) {
	secret, err := k.Open(identity.GetKeyCheck(), IdentityContext)
	if err != nil {
		return nil, err
	}
	check := new(model.KeyCheck)
	if err := proto.Unmarshal(secret, check); err != nil {
		return nil, err
	}
	for _, id := range check.GetRetiringKeyIds() {
		if !k.Has(id) {
			return nil, fmt.Errorf("%w, which is needed until its rotation has finished", MissingKey(id))
		}
	}
	return append([]string{identity.GetKeyCheck().GetKeyId()}, check.GetRetiringKeyIds()...), nil
}

// SealWithAsOf makes a key seal, on the word of the identity written at a position, unless it knows
// of a later one. A transaction compares the identity that it read, so none can commit
// a secret that it sealed with any key but that identity's.
func (k *Keyring) SealWithAsOf(id string, written model.Position) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.asOf.Before(written) {
		k.sealing, k.asOf = id, written
	}
}

// MissingKey returns the [ErrWrongKey] for a key that the key file lacks.
func MissingKey(id string) error {
	return fmt.Errorf("%w: the key file does not hold key %q", ErrWrongKey, id)
}

// Seal encrypts a secret so that it opens only in the same context, and is of no
// use when copied into another record. Its kind of record has to declare it in [schema].
func (k *Keyring) Seal(secret []byte, context string) *model.Sealed {
	return k.SealUnder(k.ID(), secret, context)
}

// SealUnder takes the id of a key that k holds.
func (k *Keyring) SealUnder(id string, secret []byte, context string) *model.Sealed {
	return &model.Sealed{KeyId: id, Box: k.keys.find(id).Seal(nil, nil, secret, []byte(context))}
}

// Reseal puts the secrets in a record under the key with an id, and reports whether that
// changed it. One that does not open is left as it is.
func (k *Keyring) Reseal(kind *schema.Kind, record proto.Message, id string) (changed bool) {
	all, context := kind.Secrets(record)
	for _, sealed := range all {
		if sealed.GetKeyId() == id {
			continue
		}
		if secret, err := k.Open(sealed, context); err == nil {
			sealed.KeyId, sealed.Box, changed = id, k.SealUnder(id, secret, context).GetBox(), true
		}
	}
	return changed
}

// Open is the inverse of [Keyring.Seal].
func (k *Keyring) Open(sealed *model.Sealed, context string) ([]byte, error) {
	aead := k.keys.find(sealed.GetKeyId())
	if aead == nil {
		return nil, MissingKey(sealed.GetKeyId())
	}
	secret, err := aead.Open(nil, nil, sealed.GetBox(), []byte(context))
	if err != nil {
		return nil, fmt.Errorf("a secret sealed with key %q is damaged", sealed.GetKeyId())
	}
	return secret, nil
}

// FirstOf returns the id of the first key that k has of those that seal in some stores, or else its own.
func (k *Keyring) FirstOf(stores ...*model.Identity) string {
	for _, identity := range stores {
		if id := identity.GetKeyCheck().GetKeyId(); id != "" && k.Has(id) {
			return id
		}
	}
	return k.ID()
}
