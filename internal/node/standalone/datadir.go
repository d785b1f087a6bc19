package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/util/wholefile"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// What is in the data folder. Each is for its owner alone, whatever the folder's own mode.
const (
	formatFile = "format"
	lockFile   = "lock"
	envFile    = "env" // there only while all is ready
	keyFile    = "key"
	tokenFile  = "token"
	caFile     = "ca.pem"
	etcdDir    = "etcd"
	shardDir   = "shard"
	envoyDir   = "envoy"
	usageDir   = "usage"
	usageFile  = usageDir + "/usage.db"

	socketDir    = "sockets"
	etcdSocket   = socketDir + "/etcd"
	xdsSocket    = socketDir + "/xds"
	adminSocket  = socketDir + "/admin"
	reloadSocket = socketDir + "/reload"
	// hotRestartSockets starts the names of several.
	hotRestartSockets = socketDir + "/envoy"
)

// format is that of the folder as a whole: what is in it, and the version of etcd's files.
const format = "1"

var errLocked = errors.New("another shingle is using")

// KeyFile returns the key file of a data folder, for when no other is named.
func KeyFile(dir string) string { return filepath.Join(dir, keyFile) }

// A dataDir is a data folder that this process has to itself.
type dataDir struct {
	root string // absolute
	lock *os.File
}

// lockDataDir makes the folder if it is missing.
func lockDataDir(path string) (d dataDir, err error) {
	d.root, err = filepath.Abs(path)
	if err != nil {
		return d, err
	}
	if err := os.MkdirAll(d.root, 0o700); err != nil {
		return d, fmt.Errorf("make the data folder: %w", err)
	}
	if err := cmp.Or(d.checkOwner(), d.checkFormat()); err != nil {
		return d, err
	}
	d.lock, err = os.OpenFile(d.path(lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return d, fmt.Errorf("lock the data folder: %w", err)
	}
	switch err = syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK):
		err = fmt.Errorf("%w %s; stop it, or give this one another --data", errLocked, d.root)
	case err != nil:
		err = fmt.Errorf("lock %s: %w", d.root, err)
	default:
		d.clear() // what one that was killed has left
		err = cmp.Or(os.Mkdir(d.path(socketDir), 0o700), d.markFormat())
	}
	if err != nil {
		d.lock.Close()
	}
	return d, err
}

// checkFormat refuses a folder that a later release has used, before etcd can touch it.
func (d dataDir) checkFormat() error {
	content, err := os.ReadFile(d.path(formatFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the data folder's format: %w", err)
	}
	if found := strings.TrimSpace(string(content)); found != "" && found != format {
		return fmt.Errorf("%s has format %.20q, and this release reads only format %s; use the later release that wrote it", d.root, found, format)
	}
	return nil
}

func (d dataDir) markFormat() error {
	if info, err := os.Stat(d.path(formatFile)); err == nil && info.Size() > 0 { // so that a full disk does not stop a backup
		return nil
	}
	return d.write(formatFile, []byte(format+"\n"))
}

// checkOwner keeps sudo from leaving files that the service cannot open, and another user
// from having made the folder, with a key of their choice in it. Root may own the folder
// itself, as it does a volume.
func (d dataDir) checkOwner() error {
	for _, path := range []string{d.path(etcdDir), d.root} {
		info, err := os.Stat(path)
		if err != nil {
			continue // there is nothing to spoil, or the lock will fail too
		}
		uid := int(info.Sys().(*syscall.Stat_t).Uid)
		if uid == os.Geteuid() || uid == 0 && path == d.root {
			continue
		}
		name := "'#" + strconv.Itoa(uid) + "'"
		if owner, err := user.LookupId(strconv.Itoa(uid)); err == nil {
			name = owner.Username
		}
		return fmt.Errorf("%s belongs to another user; run this with `sudo -u %s`, or change its owner", path, name)
	}
	return nil
}

// isShared reports whether any user of the machine could put files in the folder.
func (d dataDir) isShared() bool {
	info, err := os.Stat(d.root)
	return err == nil && info.Mode()&0o002 != 0
}

// clear removes what stands for a running process.
func (d dataDir) clear() {
	os.Remove(d.path(envFile))
	os.RemoveAll(d.path(socketDir))
}

func (d dataDir) close() {
	d.clear()
	d.lock.Close()
}

func (d dataDir) path(name string) string { return filepath.Join(d.root, name) }

// write makes a file appear whole, since scripts wait for some and read them at once.
func (d dataDir) write(name string, content []byte) error {
	return wholefile.Replace(d.path(name), 0o600, wholefile.Content(content))
}

// openStore returns the store in etcd, which it creates in a folder that has never had one.
// Only then does it make a key, as a new key would open nothing in an old store.
func (d dataDir) openStore(ctx context.Context, etcd *clientv3.Client, keyPath string, log *slog.Logger) (*store.Store, error) {
	keyPath = cmp.Or(keyPath, KeyFile(d.root))
	first, err := etcd.Get(ctx, store.DefaultPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", d.path(etcdDir), err)
	}
	isNew := len(first.Kvs) == 0
	if isNew {
		// A shard would go on serving a copy of the old store, and never follow the new.
		if _, err := os.Stat(d.path(shardDir)); err == nil {
			return nil, fmt.Errorf("%s has lost its store; put it back, restore a backup, or remove %s to start afresh", d.path(etcdDir), d.root)
		}
		if err := keyfile.Create(keyPath); err == nil {
			log.Info("made a new key; keep a copy, as neither the store nor a backup opens without it", "key_file", keyPath)
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	keyring, err := sealing.ReadKeyFile(keyPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the key file %s is missing, and the store in %s opens with no other; put it back, or name it in --key-file", keyPath, d.root)
	} else if err != nil {
		return nil, err
	}
	s := store.New(etcd, store.DefaultPrefix, keyring)
	if isNew {
		return s, s.Init(ctx)
	}
	if err := s.Check(ctx); err != nil {
		return nil, fmt.Errorf("%s, with the key file %s: %w", d.root, keyPath, err)
	}
	return s, nil
}
