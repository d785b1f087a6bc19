package cache

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/textfile"
)

const keySize = 32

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
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createKey(path); err != nil {
			return nil, fmt.Errorf("make its key: %w", err)
		}
		file, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, fmt.Errorf("read its key: %w", err)
	}
	text, err := textfile.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("read its key in %s: %w", path, err)
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(key) != keySize {
		return nil, fmt.Errorf("the key in %s is not %d bytes in base64", path, keySize)
	}

	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	s := new(sealer)
	if s.aead, err = cipher.NewGCMWithRandomNonce(block); err != nil {
		return nil, err
	}
	s.blinding, err = hkdf.Key(sha256.New, key, nil, "shingle cache keys", keySize)
	return s, err
}

// createKey makes a key file appear whole, unless another process does so first.
func createKey(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".key-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	key := make([]byte, keySize)
	rand.Read(key)
	_, err = fmt.Fprintln(temp, base64.StdEncoding.EncodeToString(key))
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Link(temp.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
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
