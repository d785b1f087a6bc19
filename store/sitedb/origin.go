package sitedb

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// kindOrigin has a usage, and no record.
const kindOrigin model.Kind = "origin"

func originKey(tenant string, id uint64) model.Key {
	return model.Key{Kind: kindOrigin, ID: fmt.Sprintf("%s/%016x", tenant, id)}
}

// countConfig makes config what s adds to its tenant's routes and origins. The site's
// usage notes what that is, so it is taken off exactly, whichever release added it.
func countConfig(tx *store.Tx, s *model.Site, config *shinglev1.SiteConfig) error {
	routes, ids := int32(len(config.GetRoutes())), OriginIDs(config, s.Ranges())
	old, err := usagedb.Get(tx, s.Key())
	if err != nil || old.GetRoutes() == routes && slices.Equal(old.GetOriginIds(), ids) {
		return err
	}
	moves := make(map[model.Key]int32)
	for by, ids := range map[int32][]uint64{-1: old.GetOriginIds(), +1: ids} {
		for _, id := range ids {
			moves[originKey(s.GetTenant(), id)] += by
		}
	}
	origins, err := countOrigins(tx, moves)
	if err != nil {
		return err
	}
	if _, err := usagedb.Change(tx, s.Key(), func(u *model.Usage) { u.Routes, u.OriginIds = routes, ids }); err != nil {
		return err
	}
	_, err = usagedb.Change(tx, model.TenantKey(s.GetTenant()), func(u *model.Usage) {
		u.Routes += routes - old.GetRoutes()
		u.Origins += origins
	})
	return err
}

// countOrigins moves the counts of the sites that have each origin, and returns how many
// more origins are then in use.
func countOrigins(tx *store.Tx, moves map[model.Key]int32) (more int32, err error) {
	maps.DeleteFunc(moves, func(_ model.Key, by int32) bool { return by == 0 })
	var keys []string
	for key := range moves {
		keys = append(keys, schema.Usage(key))
	}
	if err := tx.Load(keys...); err != nil {
		return 0, err
	}
	for key, by := range moves {
		switch usage, err := usagedb.Change(tx, key, func(u *model.Usage) { u.Sites += by }); {
		case err != nil:
			return 0, err
		case usage.GetSites() == 0:
			tx.Delete(schema.Usage(key))
			more--
		case usage.GetSites() == by:
			more++
		}
	}
	return more, nil
}

// OriginIDs returns a sorted hash for each URL of each of config's distinct pools.
func OriginIDs(config *shinglev1.SiteConfig, allowed []netip.Prefix) (ids []uint64) {
	timeout := origin.ShortestTimeout(config)
	for _, o := range config.GetOrigins() {
		pool := origin.NewPool(o, timeout, allowed)
		sum := sha256.Sum256([]byte(pool.ID))
		for i := range uint64(pool.URLs()) {
			ids = append(ids, binary.BigEndian.Uint64(sum[:])+i)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// KeysFor returns the keys that a write of s will read.
func KeysFor(s *model.Site) []string {
	keys := usagedb.Keys(model.TenantKey(s.GetTenant()), s.Key())
	for _, id := range OriginIDs(s.GetConfig(), s.Ranges()) {
		keys = append(keys, schema.Usage(originKey(s.GetTenant(), id)))
	}
	return keys
}

// OriginSites returns how many of a tenant's sites have each of some origins, by their ids as text.
func OriginSites(tx *store.Tx, tenant string, ids []uint64) (map[string]int32, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = schema.Usage(originKey(tenant, id))
	}
	if err := tx.Prefetch(keys...); err != nil {
		return nil, err
	}
	counts := make(map[string]int32)
	for _, id := range ids {
		usage, err := usagedb.Get(tx, originKey(tenant, id))
		if err != nil {
			return nil, err
		}
		counts[strconv.FormatUint(id, 16)] = usage.GetSites()
	}
	return counts, nil
}

// AssumeOriginSites sets what [OriginSites] returns. It is only for a dry run.
func AssumeOriginSites(tx *store.Tx, tenant string, counts map[string]int32) error {
	for text, sites := range counts {
		id, err := strconv.ParseUint(text, 16, 64)
		if err != nil {
			continue // no site can have it
		}
		if err := tx.Put(schema.Usage(originKey(tenant, id)), &model.Usage{Sites: sites}); err != nil {
			return err
		}
	}
	return nil
}
