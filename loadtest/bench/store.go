package bench

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/loadtest/rig"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// rawOps is the most that etcd takes in a transaction.
	rawOps = 128
	// rawLot is how many keys are read, and then written.
	rawLot = 200 * rawOps
	// peakInterval is how often the shards' memory is read for its peak.
	peakInterval = 250 * time.Millisecond
)

func (b *bench) measureImport(ctx context.Context) (err error) {
	b.deployment, err = b.Deploy(ctx, "bench", b.Shards, b.shared.tenancy)
	if err != nil {
		return err
	}
	start := time.Now()
	peak, err := peakMiB(ctx, b.deployment.Shards, func() error {
		for _, s := range []shape{b.tenants, b.wildcard, b.narrow, b.wide} {
			if err := b.deployment.Add(ctx, s.tenancy, s.domains); err != nil {
				return err
			}
		}
		return b.deployment.GrowTo(ctx, b.fleet, b.onShared())
	})
	if err != nil {
		return err
	}
	b.notePeak(peak)
	b.figures.set(importTime, shardSide, time.Since(start).Seconds())

	endpoint := b.deployment.Etcd.Endpoints()[0]
	status, err := b.deployment.Etcd.Status(ctx, endpoint)
	if err != nil {
		return err
	}
	if _, err := b.deployment.Etcd.Compact(ctx, status.Header.GetRevision(), clientv3.WithCompactPhysical()); err != nil {
		return err
	}
	status, err = b.deployment.Etcd.Status(ctx, endpoint)
	if err != nil {
		return err
	}
	b.figures.set(etcdBytes, shardSide, float64(status.DbSizeInUse)/float64(b.Stored))
	return nil
}

func (b *bench) notePeak(mib float64) {
	b.figures.set(shardPeak, shardSide, max(mib, b.figures[shardPeak][shardSide]))
}

// peakMiB returns the most anonymous memory that any of the shards had while fn ran.
func peakMiB(ctx context.Context, shards []*rig.Shard, fn func() error) (peak float64, err error) {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	for ticks, over := time.Tick(peakInterval), false; !over; {
		select {
		case <-ticks:
		case fnErr := <-done:
			over, err = true, cmp.Or(fnErr, err)
		}
		for _, s := range shards {
			mib, readErr := rig.AnonymousMiB(ctx, s.Process.PID())
			peak, err = max(peak, mib), cmp.Or(err, readErr)
		}
	}
	return peak, err
}

// measureRawWrite copies all that the import left to an etcd that nothing watches, and times
// only the writing.
func (b *bench) measureRawWrite(ctx context.Context) error {
	all, err := b.deployment.Etcd.Get(ctx, store.DefaultPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return err
	}
	return b.Within(func(r *rig.Rig) error {
		bare, err := r.StartEtcd(ctx, filepath.Join(r.Dir, "etcd"))
		if err != nil {
			return err
		}
		var writing time.Duration
		for keys := range slices.Chunk(all.Kvs, rawLot) {
			lot, err := b.deployment.Etcd.Get(ctx, string(keys[0].GetKey()), clientv3.WithRange(string(keys[len(keys)-1].GetKey())+"\x00"))
			if err != nil {
				return err
			}
			txns, start := slices.Collect(slices.Chunk(lot.Kvs, rawOps)), time.Now()
			if err := rig.Each(ctx, rig.Importers, len(txns), func(ctx context.Context, i int) error { return putAll(ctx, bare, txns[i]) }); err != nil {
				return err
			}
			writing += time.Since(start)
		}
		b.figures.set(importTime, etcdSide, writing.Seconds())
		return nil
	})
}

func putAll(ctx context.Context, etcd *clientv3.Client, kvs []*mvccpb.KeyValue) error {
	ops := make([]clientv3.Op, len(kvs))
	for i, kv := range kvs {
		ops[i] = clientv3.OpPut(string(kv.GetKey()), string(kv.GetValue()))
	}
	_, err := etcd.Txn(ctx).Then(ops...).Commit()
	return err
}

// measureRestart starts a shard with no copy, and then again with the one that it has made.
func (b *bench) measureRestart(ctx context.Context) error {
	s := b.deployment.Shards[len(b.deployment.Shards)-1]
	for _, m := range []metric{firstLoadTime, restartTime} {
		if err := s.Process.Stop(); err != nil {
			return err
		}
		if m == firstLoadTime {
			if err := os.RemoveAll(s.Dir); err != nil {
				return err
			}
		}
		start := time.Now()
		if err := b.deployment.Launch(s); err != nil {
			return err
		}
		peak, err := peakMiB(ctx, []*rig.Shard{s}, func() error {
			if err := b.deployment.Greet(ctx, s); err != nil {
				return err
			}
			return b.deployment.AwaitRest(ctx, s)
		})
		if err != nil {
			return err
		}
		b.figures.set(m, shardSide, time.Since(start).Seconds())
		b.notePeak(peak)
	}

	// A router prefers the shard that it is in, so these come from the copy, where it has them.
	served, err := startSide(ctx, b.Rig, "restarted", s.XDS, b.envoyOptions, b.fleet.At(0))
	if err != nil {
		return err
	}
	_, err = rig.Crawl(ctx, served.https, b.shared.domains[:b.Samples], rig.Crawlers)
	return err
}
