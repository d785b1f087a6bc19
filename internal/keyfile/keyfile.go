// Package keyfile reads and makes files of secret keys: one a line, as 32 bytes in base64.
// Blank lines and those that start with "#" are skipped.
package keyfile

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/shingle-proxy/shingle/internal/textfile"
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

// Parse returns a file's keys, of which there is at least one.
func Parse(content []byte) (keys [][]byte, err error) {
	text, err := textfile.Decode(content)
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
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	if len(content) > maxFile {
		return nil, fmt.Errorf("key file %s: it is larger than %d KiB", path, maxFile>>10)
	}
	keys, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return keys, nil
}

// Create makes a file with a new key appear whole at path, readable by its owner alone. It
// fails with [fs.ErrExist] if there is one.
func Create(path string) error {
	if _, err := os.Lstat(path); err == nil { // its folder may be read-only
		return fmt.Errorf("create the key file %s: %w", path, fs.ErrExist)
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".key-*")
	if err != nil {
		return fmt.Errorf("create the key file %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(New())
	// All that is sealed from here on is lost if this is.
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = os.Link(temp.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("create the key file %s: %w", path, err)
	}
	return nil
}
