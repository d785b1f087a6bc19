package main

import (
	"context"
	"errors"
	"os"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

// backupData names the set of etcd's data that was copied before the traffic began.
const backupData = "backup"

// backUpEtcd copies the files of the one member as a crash would leave them.
func (t *trial) backUpEtcd(context.Context) error {
	m := &t.etcd[0]
	return errors.Join(m.process.Freeze(), os.CopyFS(t.etcdDir(m, backupData), os.DirFS(t.etcdDir(m, realData))), m.process.Thaw())
}

func (t *trial) rewindEtcd(ctx context.Context) error {
	return inTurn(ctx, t.killEtcd, do(t.record.rewind), t.startEtcd(backupData))
}

// overtakeEtcd rewinds etcd, and plays another of its users, who writes it past the revision
// that the shards know before any of them is back.
func (t *trial) overtakeEtcd(ctx context.Context) error {
	var routes []network.Route
	for _, shard := range plan.Shards() {
		routes = append(routes, network.Route{From: shard, To: plan.Etcd})
	}
	mend := t.network.Impair(network.Condition{Reset: true}, routes...)
	defer mend()
	// Leases that lapse and writes under way may add a few revisions after this one.
	const margin = 50
	reached, err := t.etcd[0].writePast(ctx, 0)
	if err == nil {
		err = t.rewindEtcd(ctx)
	}
	if err == nil {
		_, err = t.etcd[0].writePast(ctx, reached+margin)
	}
	return err
}

// writePast writes a key outside the store until etcd is past a revision, and returns the last.
func (m *member) writePast(ctx context.Context, revision int64) (reached int64, err error) {
	conn, err := m.dial()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	for reached <= revision {
		reply, err := etcdserverpb.NewKVClient(conn).Put(ctx, &etcdserverpb.PutRequest{Key: []byte("/another-user")})
		if err != nil {
			return 0, err
		}
		reached = reply.GetHeader().GetRevision()
	}
	return reached, nil
}

func (t *trial) adoptBackup(ctx context.Context) error {
	t.record.abandon()
	return t.adoptStore(ctx)
}
