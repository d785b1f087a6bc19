package main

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
	if b.big, err = b.deploy(ctx, "big", b.Shards, b.tenancy); err != nil {
		return err
	}
	start := time.Now()
	for step := 1; step <= steps; step++ {
		peak, err := peakMiB(ctx, b.big.shards, func() error { return b.big.growTo(ctx, b.fleet, b.Stored*step/steps) })
		if err != nil {
			return err
		}
		b.result.Growth = append(b.result.Growth, growth{b.big.stored, time.Since(start).Seconds(), peak})
		b.notePeak(peak)
		b.say("%d are stored", b.big.stored)
	}
	b.note(importTime, shardSide, time.Since(start).Seconds())

	endpoint := b.big.etcd.Endpoints()[0]
	status, err := b.big.etcd.Status(ctx, endpoint)
	if err != nil {
		return err
	}
	if _, err := b.big.etcd.Compact(ctx, status.Header.GetRevision(), clientv3.WithCompactPhysical()); err != nil {
		return err
	}
	if status, err = b.big.etcd.Status(ctx, endpoint); err != nil {
		return err
	}
	b.note(etcdBytes, shardSide, float64(status.DbSizeInUse)/float64(b.Stored))
	return nil
}

func (b *bench) notePeak(mib float64) {
	b.note(shardPeak, shardSide, max(mib, b.result.Figures[shardPeak][shardSide]))
}

// peakMiB returns the most anonymous memory that any of the shards had while fn ran.
func peakMiB(ctx context.Context, shards []*shard, fn func() error) (peak float64, err error) {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	for ticks, over := time.Tick(peakInterval), false; !over; {
		select {
		case <-ticks:
		case fnErr := <-done:
			over, err = true, cmp.Or(fnErr, err)
		}
		for _, s := range shards {
			mib, readErr := anonymousMiB(ctx, s.process.PID())
			peak, err = max(peak, mib), cmp.Or(err, readErr)
		}
	}
	return peak, err
}

// measureRawWrite copies all that the import left to an etcd that nothing watches, and times
// only the writing.
func (b *bench) measureRawWrite(ctx context.Context) error {
	all, err := b.big.etcd.Get(ctx, store.DefaultPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return err
	}
	return b.within(func(r *rig) error {
		bare, err := r.startEtcd(ctx, filepath.Join(r.dir, "etcd"))
		if err != nil {
			return err
		}
		var writing time.Duration
		for keys := range slices.Chunk(all.Kvs, rawLot) {
			lot, err := b.big.etcd.Get(ctx, string(keys[0].GetKey()), clientv3.WithRange(string(keys[len(keys)-1].GetKey())+"\x00"))
			if err != nil {
				return err
			}
			txns, start := slices.Collect(slices.Chunk(lot.Kvs, rawOps)), time.Now()
			if err := each(ctx, importers, len(txns), func(ctx context.Context, i int) error { return putAll(ctx, bare, txns[i]) }); err != nil {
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
	b.result.SmallStored = b.small.stored
	for name, d := range map[sideName]*deployment{shardSide: b.big, smallSide: b.small} {
		mib, err := anonymousMiB(ctx, d.shards[0].process.PID())
		if err != nil {
			return err
		}
		b.note(shardMemory, name, mib)
		b.notePeak(mib)
		pages, err := d.timePages(ctx)
		if err != nil {
			return err
		}
		b.note(pageTime, name, pages.ms(50))
	}
	mib, err := anonymousMiB(ctx, b.relay.process.PID())
	b.note(shardMemory, routerSide, mib)
	return err
}

// timePages lists the platform's domains, or everybody's, page after page.
func (d *deployment) timePages(ctx context.Context) (t timing, err error) {
	req := &shinglev1.ListDomainsRequest{Parent: "tenants/-", PageSize: 100}
	if d.tenancy.shared() {
		req.Parent = "tenants/" + tenantID
	}
	listed := make(map[string]bool)
	for more := true; more && len(t.each) < listedPages; more = req.GetPageToken() != "" {
		start := time.Now()
		page, err := d.api().ListDomains(ctx, req)
		if err != nil {
			return t, err
		}
		t.each, req.PageToken = append(t.each, time.Since(start)), page.GetNextPageToken()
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
	s := b.big.shards[len(b.big.shards)-1]
	for _, m := range []metric{firstLoadTime, restartTime} {
		if err := s.process.Stop(); err != nil {
			return err
		}
		if m == firstLoadTime {
			if err := os.RemoveAll(s.Dir); err != nil {
				return err
			}
		}
		start := time.Now()
		if err := b.big.launch(s); err != nil {
			return err
		}
		peak, err := peakMiB(ctx, []*shard{s}, func() error {
			if err := b.big.greet(ctx, s); err != nil {
				return err
			}
			return b.big.awaitRest(ctx, s)
		})
		if err != nil {
			return err
		}
		b.note(m, shardSide, time.Since(start).Seconds())
		b.notePeak(peak)
	}

	// A router prefers the shard that it is in, so these come from the copy, where it has them.
	served, err := b.startSide(ctx, "restarted", s.XDS, b.envoyOptions, b.fleet.at(0))
	if err != nil {
		return err
	}
	_, err = crawl(ctx, served.https, b.plan.held[:b.Held/fewFraction], crawlers)
	return err
}
