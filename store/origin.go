package store

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

// kindOrigin has a usage, and no record.
const kindOrigin model.Kind = "origin"

func originKey(tenant string, id uint64) model.Key {
	return model.Key{Kind: kindOrigin, ID: fmt.Sprintf("%s/%016x", tenant, id)}
}

// countConfig makes config what s adds to its tenant's routes and origins. The site's
// usage notes what that is, so it is taken off exactly, whichever release added it.
func (tx *Tx) countConfig(s *model.Site, config *shinglev1.SiteConfig) error {
	routes, ids := int32(len(config.GetRoutes())), originIDs(config, s.Ranges())
	old, err := tx.Usage(s.Key())
	if err != nil || old.GetRoutes() == routes && slices.Equal(old.GetOriginIds(), ids) {
		return err
	}
	moves := make(map[model.Key]int32)
	for by, ids := range map[int32][]uint64{-1: old.GetOriginIds(), +1: ids} {
		for _, id := range ids {
			moves[originKey(s.GetTenant(), id)] += by
		}
	}
	origins, err := tx.countOrigins(moves)
	if err != nil {
		return err
	}
	if _, err := tx.count(s.Key(), func(u *model.Usage) { u.Routes, u.OriginIds = routes, ids }); err != nil {
		return err
	}
	_, err = tx.count(model.TenantKey(s.GetTenant()), func(u *model.Usage) {
		u.Routes += routes - old.GetRoutes()
		u.Origins += origins
	})
	return err
}

// countOrigins moves the counts of the sites that have each origin, and returns how many
// more origins are then in use.
func (tx *Tx) countOrigins(moves map[model.Key]int32) (more int32, err error) {
	maps.DeleteFunc(moves, func(_ model.Key, by int32) bool { return by == 0 })
	var keys []string
	for key := range moves {
		keys = append(keys, tx.keys.usage(key))
	}
	if err := tx.load(keys...); err != nil {
		return 0, err
	}
	for key, by := range moves {
		switch usage, err := tx.count(key, func(u *model.Usage) { u.Sites += by }); {
		case err != nil:
			return 0, err
		case usage.GetSites() == 0:
			tx.delete(tx.keys.usage(key))
			more--
		case usage.GetSites() == by:
			more++
		}
	}
	return more, nil
}

// originIDs returns a sorted hash for each URL of each of config's distinct pools.
func originIDs(config *shinglev1.SiteConfig, allowed []netip.Prefix) (ids []uint64) {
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
