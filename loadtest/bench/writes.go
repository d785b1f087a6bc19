package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// servedLimit is how long a write may take to show.
const servedLimit = 2 * time.Minute

// measureEarlyWrites compares the deployments while the small one stores very little. Their
// Envoys hold the same names, so only what is stored differs.
func (b *bench) measureEarlyWrites(ctx context.Context) error {
	if _, err := crawlAll(ctx, b.all(), b.plan.held[:b.Held/fewFraction]); err != nil {
		return err
	}
	return b.timeWrites(ctx, earlyAddTime, earlyEditTime)
}

func (b *bench) measureWrites(ctx context.Context) error { return b.timeWrites(ctx, addTime, editTime) }

// timeWrites adds domains and edits them. Each side has its own, so that one Envoy alone is told.
func (b *bench) timeWrites(ctx context.Context, add, edit metric) error {
	sides := b.pick(shardSide, floorSide, routerSide, smallSide)
	adds, edits := make([]rig.Timing, len(sides)), make([]rig.Timing, len(sides))
	var puts rig.Timing
	for range b.Writes {
		for i, d := range b.takeFresh(len(sides)) {
			added, err := sides[i].timeAdd(ctx, d)
			if err != nil {
				return fmt.Errorf("add on the %s side: %w", sides[i].name, err)
			}
			edited, err := sides[i].timeEdit(ctx, d)
			if err != nil {
				return fmt.Errorf("edit on the %s side: %w", sides[i].name, err)
			}
			adds[i].Each, edits[i].Each = append(adds[i].Each, added), append(edits[i].Each, edited)
		}
		took, err := b.timePut(ctx)
		if err != nil {
			return err
		}
		puts.Each = append(puts.Each, took)
	}
	for i, s := range sides {
		if s.name != floorSide { // which had nothing to do
			b.note(add, s.name, adds[i].Millis(50))
		}
		b.note(edit, s.name, edits[i].Millis(50))
	}
	b.note(edit, etcdSide, puts.Millis(50))
	return checkHeld(ctx, sides)
}

// timePut writes as much as a domain takes to the big deployment's etcd, outside its store.
func (b *bench) timePut(ctx context.Context) (time.Duration, error) {
	bundle := b.fleet.At(0).Bundle
	value, start := strings.Repeat("x", len(bundle.Leaf)+len(bundle.Key)), time.Now()
	_, err := b.big.Etcd.Put(ctx, "loadtest", value)
	return time.Since(start), err
}

// timeAdd is from the start of the write to the end of the domain's first request that works.
func (s *side) timeAdd(ctx context.Context, d rig.Domain) (time.Duration, error) {
	start := time.Now()
	if err := s.add(ctx, d); err != nil {
		return 0, err
	}
	s.hold(d)
	return rig.Until(ctx, start, servedLimit, func() error {
		_, err := rig.Visit(ctx, s.https, d)
		return err
	})
}

// timeEdit is from the start of the write until a request on an open connection shows it.
func (s *side) timeEdit(ctx context.Context, d rig.Domain) (time.Duration, error) {
	l, err := rig.OpenLine(ctx, s.https, d)
	if err != nil {
		return 0, err
	}
	defer l.Close()
	var failed error
	shows := func() error {
		got, err := l.Get(ctx, d.Name, "/")
		if err == nil {
			err = d.Check(got)
		}
		failed = err
		if failed == nil && got.Header.Get(rig.EchoHeader) == "" {
			return errors.New("the edit does not show")
		}
		return nil
	}
	if shows() == nil {
		return 0, cmp.Or(failed, errors.New("the edit shows before it is made"))
	}
	start := time.Now()
	if err := s.edit(ctx, d); err != nil {
		return 0, err
	}
	took, err := rig.Until(ctx, start, servedLimit, shows)
	return took, cmp.Or(failed, err)
}

// measureSiteEdits has one Envoy at a time get the edits, as they would share the machine's cores.
func (b *bench) measureSiteEdits(ctx context.Context) (err error) {
	if err := b.relay.process.Stop(); err != nil {
		return err
	}
	if err := b.big.Dismiss(ctx, string(routerSide)); err != nil { // its Envoy would hold up every wait
		return err
	}
	for _, name := range []sideName{floorSide, shardSide} {
		if err := b.timeSiteEdits(ctx, b.sides[name]); err != nil {
			return fmt.Errorf("the %s side: %w", name, err)
		}
		b.retire(name)
	}

	b.relay.process, err = b.big.StartRouter(ctx, b.relay.xds)
	if err != nil {
		return err
	}
	s := b.sides[routerSide]
	if _, err := rig.Until(ctx, time.Now(), servedLimit, func() error { return b.catchUp(ctx, s) }); err != nil {
		return err
	}
	if err := b.timeSiteEdits(ctx, s); err != nil {
		return fmt.Errorf("the %s side: %w", s.name, err)
	}
	b.retire(routerSide)
	return b.relay.process.Stop()
}

// catchUp fails unless a side whose router has been away is back, and has nothing left to take in.
func (b *bench) catchUp(ctx context.Context, s *side) error {
	version := fmt.Sprint("back-", time.Now().UnixNano())
	if err := s.editSite(ctx, version); err != nil {
		return err
	}
	return s.checkVersion(ctx, b.plan.held[:b.Held/fewFraction], version)
}

func (b *bench) timeSiteEdits(ctx context.Context, s *side) error {
	usual, err := s.visitPaced(ctx, ctx, b.plan.usual)
	if err != nil {
		return err
	}
	var edits, visits rig.Timing
	var version string
	for cold := range slices.Chunk(b.plan.editing, (len(b.plan.editing)+b.SiteEdits-1)/b.SiteEdits) {
		version = fmt.Sprint(s.name, "-", len(edits.Each))
		meanwhile, done := context.WithCancel(ctx)
		var group errgroup.Group
		group.Go(func() error {
			t, err := s.visitPaced(ctx, meanwhile, cold)
			visits.Each = append(visits.Each, t.Each...)
			return err
		})
		start := time.Now()
		err := s.editSite(ctx, version)
		edits.Each = append(edits.Each, time.Since(start))
		done()
		if err := cmp.Or(err, group.Wait()); err != nil {
			return err
		}
	}
	b.note(siteEditHosts, s.name, float64(len(s.held)))
	b.note(siteEditTime, s.name, edits.Millis(50))
	b.note(usualP99, s.name, usual.Millis(99))
	b.note(editingP99, s.name, visits.Millis(99))
	return s.checkVersion(ctx, b.plan.held, version)
}

func (s *side) checkVersion(ctx context.Context, domains []rig.Domain, version string) error {
	return rig.Each(ctx, rig.Crawlers, len(domains), func(ctx context.Context, i int) error {
		header, _, err := rig.Fetch(ctx, s.https, domains[i])
		if got := header.Get(rig.VersionHeader); err == nil && got != version {
			return fmt.Errorf("%s has version %q of its site, and not %q", domains[i].Name, got, version)
		}
		return err
	})
}
