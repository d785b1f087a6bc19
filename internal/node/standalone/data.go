package standalone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// lockPatience is for a server that has its folder's lock, and is starting or stopping.
const lockPatience = 30 * time.Second

// Data is the etcd of a data folder, as the commands that look after a store reach it.
type Data struct {
	Etcd *clientv3.Client
	// Running says that a server has the folder, and Etcd leads to that.
	Running bool

	dir    dataDir
	member *etcdembed.Etcd
}

// IsData reports whether dir is a data folder, with an etcd in it.
func IsData(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, etcdDir))
	return err == nil
}

// OpenData reaches the etcd in a data folder: through the server that has the folder, or
// if there is none, by starting it here. No server can then start until Close.
func OpenData(ctx context.Context, dir string) (*Data, error) {
	if _, err := os.Stat(filepath.Join(dir, etcdDir)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not the data folder of a `shingle standalone` or `shingle dev`", dir)
	} else if err != nil {
		return nil, fmt.Errorf("open the data folder: %w", err)
	}
	return CreateData(ctx, dir)
}

// CreateData is like [OpenData], but makes the folder and an empty etcd if there are none.
func CreateData(ctx context.Context, dir string) (*Data, error) {
	socket, err := filepath.Abs(filepath.Join(dir, etcdSocket))
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context) (net.Conn, error) { return unixsocket.Dial(ctx, socket) }
	for deadline := time.Now().Add(lockPatience); ; {
		if conn, err := dial(ctx); err == nil {
			conn.Close()
			client, err := etcdembed.Connect(dial)
			return &Data{Etcd: client, Running: true}, err
		}
		locked, err := lockDataDir(dir)
		switch {
		case err == nil:
			return startData(ctx, locked)
		case !errors.Is(err, errLocked) || time.Now().After(deadline):
			return nil, err
		case !wake.Sleep(ctx, 50*time.Millisecond):
			return nil, ctx.Err()
		}
	}
}

func startData(ctx context.Context, dir dataDir) (*Data, error) {
	// The quota is the server's setting, and is back when that starts. etcd ends the process
	// for some faults, and says why only in its log.
	member, err := etcdembed.Start(ctx, etcdembed.Config{Dir: dir.path(etcdDir), QuotaBytes: -1, Log: slog.Default()})
	if err != nil {
		dir.close()
		return nil, err
	}
	client, err := member.Client()
	if err != nil {
		member.Close()
		dir.close()
		return nil, err
	}
	revokeLeases(ctx, client)
	return &Data{Etcd: client, dir: dir, member: member}, nil
}

// revokeLeases keeps a server that has stopped from showing as alive, with the keys that it had
// then: etcd renews every lease as it starts. A failure must not stop a backup.
func revokeLeases(ctx context.Context, etcd *clientv3.Client) {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	if found, err := etcd.Leases(ctx); err == nil {
		for _, lease := range found.Leases {
			_, _ = etcd.Revoke(ctx, lease.ID)
		}
	}
}

// DropCopy removes the shard's copy unless a server has it, so that the next start serves
// nothing from before a restore, and needs no key from then.
func (d *Data) DropCopy() error {
	if d.Running {
		return nil
	}
	return os.RemoveAll(d.dir.path(shardDir))
}

// Close closes Etcd, and lets go of the folder.
func (d *Data) Close() {
	d.Etcd.Close()
	if !d.Running {
		d.member.Close()
		d.dir.close()
	}
}
