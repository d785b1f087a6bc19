package cache

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
)

// A sealer hides what the file holds: its values, and the hostnames in its keys.
type sealer struct {
	aead     cipher.AEAD
	blinding []byte
}

// loadSealer reads a key file, which it first makes if there is none.
func loadSealer(path string) (*sealer, error) {
	if path == "" {
		return nil, errors.New("it needs a key file")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := keyfile.Create(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	keys, err := keyfile.Read(path)
	if err != nil {
		return nil, err
	}

	key := keys[0]
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	s := new(sealer)
	s.aead, err = cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	s.blinding, err = hkdf.Key(sha256.New, key, nil, "shingle cache keys", keyfile.KeySize)
	return s, err
}

// blind returns the file's key for a record. Without the secret, even a guess at the
// hostname cannot be checked against it.
func (s *sealer) blind(key model.Key) string {
	mac := hmac.New(sha256.New, s.blinding)
	mac.Write([]byte(key.String()))
	return string(mac.Sum(nil))
}

// seal binds a value to its key in the file, so that it opens under no other.
func (s *sealer) seal(key, value []byte) []byte { return s.aead.Seal(nil, nil, value, key) }

func (s *sealer) open(key, box []byte) ([]byte, error) { return s.aead.Open(nil, nil, box, key) }
