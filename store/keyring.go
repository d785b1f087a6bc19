package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
)

// A Keyring holds key-encryption keys. The first seals, and each opens what it
// sealed: a secret carries its key's id, which is a hash of that key. A Keyring
// is immutable.
type Keyring struct {
	current string
	byID    map[string]cipher.AEAD
}

// ParseKeyring returns the keyring in the content of a key file.
func ParseKeyring(file []byte) (*Keyring, error) { return newKeyring(keyfile.Parse(file)) }

// ReadKeyFile returns the keyring in the file at path.
func ReadKeyFile(path string) (*Keyring, error) { return newKeyring(keyfile.Read(path)) }

func newKeyring(keys [][]byte, err error) (*Keyring, error) {
	if err != nil {
		return nil, err
	}
	k := &Keyring{byID: make(map[string]cipher.AEAD)}
	for _, key := range keys {
		if err := k.add(key); err != nil {
			return nil, err
		}
	}
	return k, nil
}

func (k *Keyring) add(key []byte) error {
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(key)
	id := hex.EncodeToString(sum[:4])
	k.byID[id] = aead
	if k.current == "" {
		k.current = id
	}
	return nil
}

// seal encrypts a secret so that it opens only in the same context, and is of no
// use when copied into another record.
func (k *Keyring) seal(secret []byte, context string) *model.Sealed {
	return &model.Sealed{KeyId: k.current, Box: k.byID[k.current].Seal(nil, nil, secret, []byte(context))}
}

func (k *Keyring) open(sealed *model.Sealed, context string) ([]byte, error) {
	aead, ok := k.byID[sealed.GetKeyId()]
	if !ok {
		return nil, fmt.Errorf("%w: the key file does not hold key %q", ErrWrongKey, sealed.GetKeyId())
	}
	secret, err := aead.Open(nil, nil, sealed.GetBox(), []byte(context))
	if err != nil {
		return nil, fmt.Errorf("a secret sealed with key %q is damaged", sealed.GetKeyId())
	}
	return secret, nil
}

// PrivateKey opens the key of d's certificate. It is nil if d has none.
func (k *Keyring) PrivateKey(d *model.Domain) (certs.Key, error) {
	if d.GetCertificate() == nil {
		return nil, nil
	}
	return k.open(d.GetCertificate().GetKey(), domainContext(d))
}

func domainContext(d *model.Domain) string {
	return "domain/" + d.GetHostname() + "/" + d.GetTenant()
}

// ID returns the id of the key that seals.
func (k *Keyring) ID() string { return k.current }

// Has reports whether k holds the key with the given id.
func (k *Keyring) Has(id string) bool { return k.byID[id] != nil }
