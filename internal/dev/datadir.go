package dev

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/shingle-proxy/shingle/internal/keyfile"
	"github.com/shingle-proxy/shingle/store"
)

// What is in the data folder.
const (
	lockFile  = "lock"
	envFile   = "env" // there only while all is ready
	keyFile   = "key"
	tokenFile = "token"
	caFile    = "ca.pem"
	etcdDir   = "etcd"
	shardDir  = "shard"
	envoyDir  = "envoy"
)

// A dataDir is a data folder that this process has to itself.
type dataDir struct {
	root string // absolute
	lock *os.File
}

func openDataDir(path string) (dataDir, error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return dataDir{}, err
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return dataDir{}, fmt.Errorf("make the data folder: %w", err)
	}
	d := dataDir{root: root}
	if d.lock, err = os.OpenFile(d.path(lockFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return dataDir{}, fmt.Errorf("lock the data folder: %w", err)
	}
	if err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		d.lock.Close()
		return dataDir{}, fmt.Errorf("another shingle dev is using %s; stop it, or give this one another --data", root)
	}
	os.Remove(d.path(envFile)) // left by one that was killed
	return d, nil
}

func (d dataDir) close() {
	os.Remove(d.path(envFile))
	d.lock.Close()
}

func (d dataDir) path(name string) string { return filepath.Join(d.root, name) }

// write makes a file appear whole, since scripts wait for some and read them at once.
func (d dataDir) write(name string, content []byte) error {
	temporary := d.path(name + ".new")
	if err := os.WriteFile(temporary, content, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, d.path(name))
}

// keyring reads the key file. It makes one only for a new store, as a new key would
// open nothing in an old one.
func (d dataDir) keyring() (*store.Keyring, error) {
	if _, err := os.Stat(d.path(etcdDir)); errors.Is(err, fs.ErrNotExist) {
		if err := keyfile.Create(d.path(keyFile)); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return store.ReadKeyFile(d.path(keyFile))
}
