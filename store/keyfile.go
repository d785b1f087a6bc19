package store

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const maxKeyFile = 64 << 10

// CreateKeyFile writes a file with a new key, and fails if there is one at path.
func CreateKeyFile(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("create the key file: %w", err)
	}
	_, err = f.Write(NewKeyFile())
	// All that is sealed from here on is lost if this is.
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(fmt.Errorf("write the key file: %w", err), os.Remove(path))
	}
	return nil
}

// ReadKeyFile reads the keyring at path. See [ParseKeyring].
func ReadKeyFile(path string) (*Keyring, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxKeyFile+1))
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	if len(content) > maxKeyFile {
		return nil, fmt.Errorf("key file %s: it is larger than %d KiB", path, maxKeyFile>>10)
	}
	keyring, err := ParseKeyring(content)
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return keyring, nil
}
