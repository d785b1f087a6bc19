// Package keyfile reads and makes files of secret keys: one a line, as 32 bytes in base64.
// Blank lines and those that start with "#" are skipped.
package keyfile

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/wholefile"
)

const (
	// KeySize is that of each key, in bytes.
	KeySize = 32
	maxFile = 64 << 10
)

// New returns the content of a file that holds one new key.
func New() []byte {
	key := make([]byte, KeySize)
	rand.Read(key)
	return append(base64.StdEncoding.AppendEncode(nil, key), '\n')
}

// ID returns the name by which a key is known, which tells nothing of it.
func ID(key []byte) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:4])
}

// Parse returns a file's keys, of which there is at least one.
func Parse(content []byte) (keys [][]byte, err error) {
	text, err := textutil.Decode(content)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(key) != KeySize {
			return nil, fmt.Errorf("line %d is not a key: want %d bytes in base64", i+1, KeySize)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("the file holds no key")
	}
	return keys, nil
}

// Read returns the keys in the file at path.
func Read(path string) ([][]byte, error) {
	_, keys, err := read(path)
	return keys, err
}

func read(path string) (content []byte, keys [][]byte, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the key file: %w", err)
	}
	defer f.Close()
	content, err = io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, nil, fmt.Errorf("read the key file: %w", err)
	}
	if len(content) > maxFile {
		return nil, nil, fmt.Errorf("key file %s: it is larger than %d KiB", path, maxFile>>10)
	}
	keys, err = Parse(content)
	if err != nil {
		return nil, nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return content, keys, nil
}

// Create makes a file with a new key appear whole at path, readable by its owner alone. It
// fails with [fs.ErrExist] if there is one.
func Create(path string) error { return create(path, New()) }

func create(path string, content []byte) error {
	if _, err := os.Lstat(path); err == nil { // its folder may be read-only
		return fmt.Errorf("create the key file %s: %w", path, fs.ErrExist)
	}
	draft, err := wholefile.NewDraft(path, 0o600, wholefile.Content(content))
	if err == nil {
		defer draft.Discard()
		err = draft.Create()
	}
	if err != nil {
		return fmt.Errorf("create the key file %s: %w", path, errors.Unwrap(err))
	}
	return nil
}
