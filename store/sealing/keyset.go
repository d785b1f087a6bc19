package sealing

import (
	"crypto/aes"
	"crypto/cipher"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
)

// keyFileInterval is how often, at most, a key file is searched for a key that is missing.
const keyFileInterval = time.Second

// A keySet is the keys that a file has held since the process started. None is forgotten,
// so a file that is damaged, or has lost a key too soon, harms nothing that is running.
type keySet struct {
	path string // empty if there is no file to read again
	byID atomic.Pointer[map[string]cipher.AEAD]

	mu     sync.Mutex
	inFile []string
	sought time.Time // when the file was last read for a key that was missing
}

// find returns the key with an id, or nil.
func (s *keySet) find(id string) cipher.AEAD {
	if aead := (*s.byID.Load())[id]; aead != nil {
		return aead
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.sought) >= keyFileInterval {
		s.sought = time.Now()
		_ = s.read() // the caller reports the key as missing
	}
	return (*s.byID.Load())[id]
}

// reload returns the ids of the keys that are in the file now.
func (s *keySet) reload() ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.read(); err != nil {
		return nil, err
	}
	return s.inFile, nil
}

func (s *keySet) read() error {
	if s.path == "" {
		return nil
	}
	keys, err := keyfile.Read(s.path)
	if err != nil {
		return err
	}
	return s.replace(keys)
}

func (s *keySet) replace(keys [][]byte) error {
	var ids []string
	byID := make(map[string]cipher.AEAD)
	for _, key := range keys {
		block, err := aes.NewCipher(key)
		if err != nil {
			return err
		}
		id := keyfile.ID(key)
		byID[id], err = cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return err
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if earlier := s.byID.Load(); earlier != nil {
		maps.Copy(byID, *earlier)
	}
	s.byID.Store(&byID)
	s.inFile = ids
	return nil
}
