package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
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
	listedPages  = 100
)

func (b *bench) measureImport(ctx context.Context) (err error) {
	b.big, err = b.Deploy(ctx, "big", b.Shards, b.tenancy)
	if err != nil {
		return err
	}
	start := time.Now()
	for step := 1; step <= steps; step++ {
		peak, err := peakMiB(ctx, b.big.Shards, func() error { return b.big.GrowTo(ctx, b.fleet, b.Stored*step/steps) })
		if err != nil {
			return err
		}
		b.result.Growth = append(b.result.Growth, growth{b.big.Stored, time.Since(start).Seconds(), peak})
		b.notePeak(peak)
		b.Say("%d are stored", b.big.Stored)
	}
	b.note(importTime, shardSide, time.Since(start).Seconds())

	endpoint := b.big.Etcd.Endpoints()[0]
	status, err := b.big.Etcd.Status(ctx, endpoint)
	if err != nil {
		return err
	}
	if _, err := b.big.Etcd.Compact(ctx, status.Header.GetRevision(), clientv3.WithCompactPhysical()); err != nil {
		return err
	}
	status, err = b.big.Etcd.Status(ctx, endpoint)
	if err != nil {
		return err
	}
	b.note(etcdBytes, shardSide, float64(status.DbSizeInUse)/float64(b.Stored))
	return nil
}

func (b *bench) notePeak(mib float64) {
	b.note(shardPeak, shardSide, max(mib, b.result.Figures[shardPeak][shardSide]))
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
	all, err := b.big.Etcd.Get(ctx, store.DefaultPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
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
			lot, err := b.big.Etcd.Get(ctx, string(keys[0].GetKey()), clientv3.WithRange(string(keys[len(keys)-1].GetKey())+"\x00"))
			if err != nil {
				return err
			}
			txns, start := slices.Collect(slices.Chunk(lot.Kvs, rawOps)), time.Now()
			if err := rig.Each(ctx, rig.Importers, len(txns), func(ctx context.Context, i int) error { return putAll(ctx, bare, txns[i]) }); err != nil {
				return err
			}
			writing += time.Since(start)
		}
		b.note(importTime, etcdSide, writing.Seconds())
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

// measureShards compares the shards that have an Envoy, now that those hold about the same.
func (b *bench) measureShards(ctx context.Context) error {
	b.result.SmallStored = b.small.Stored
	for name, d := range map[sideName]*rig.Deployment{shardSide: b.big, smallSide: b.small} {
		mib, err := rig.AnonymousMiB(ctx, d.Shards[0].Process.PID())
		if err != nil {
			return err
		}
		b.note(shardMemory, name, mib)
		b.notePeak(mib)
		mib, err = folderMiB(d.Shards[0].Dir)
		if err != nil {
			return err
		}
		b.note(shardDisk, name, mib)
		pages, err := timePages(ctx, d)
		if err != nil {
			return err
		}
		b.note(pageTime, name, pages.Millis(50))
	}
	mib, err := rig.AnonymousMiB(ctx, b.relay.process.PID())
	b.note(shardMemory, routerSide, mib)
	return err
}

func folderMiB(dir string) (mib float64, err error) {
	err = filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			mib += float64(info.Size()) / (1 << 20)
		}
		return err
	})
	return mib, err
}

// timePages lists the platform's domains, or everybody's, page after page.
func timePages(ctx context.Context, d *rig.Deployment) (t rig.Timing, err error) {
	req := &shinglev1.ListDomainsRequest{Parent: "tenants/-", PageSize: 100}
	if d.Tenancy.Shared() {
		req.Parent = "tenants/" + rig.TenantID
	}
	listed := make(map[string]bool)
	for more := true; more && len(t.Each) < listedPages; more = req.GetPageToken() != "" {
		start := time.Now()
		page, err := d.Client().ListDomains(ctx, req)
		if err != nil {
			return t, err
		}
		t.Each, req.PageToken = append(t.Each, time.Since(start)), page.GetNextPageToken()
		for _, domain := range page.GetDomains() {
			if listed[domain.GetName()] {
				return t, fmt.Errorf("%s is listed twice", domain.GetName())
			}
			listed[domain.GetName()] = true
		}
	}
	if len(listed) == 0 {
		return t, errors.New("no domain is listed")
	}
	return t, nil
}

// measureRestart starts a shard with no copy, and then again with the one that it has made.
func (b *bench) measureRestart(ctx context.Context) error {
	b.retire(shardSide, routerSide, floorSide, smallSide)
	s := b.big.Shards[len(b.big.Shards)-1]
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
		if err := b.big.Launch(s); err != nil {
			return err
		}
		peak, err := peakMiB(ctx, []*rig.Shard{s}, func() error {
			if err := b.big.Greet(ctx, s); err != nil {
				return err
			}
			return b.big.AwaitRest(ctx, s)
		})
		if err != nil {
			return err
		}
		b.note(m, shardSide, time.Since(start).Seconds())
		b.notePeak(peak)
	}

	// A router prefers the shard that it is in, so these come from the copy, where it has them.
	served, err := startSide(ctx, b.Rig, "restarted", s.XDS, b.envoyOptions, b.fleet.At(0))
	if err != nil {
		return err
	}
	_, err = rig.Crawl(ctx, served.https, b.plan.held[:b.Held/fewFraction], rig.Crawlers)
	return err
}
