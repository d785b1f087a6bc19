package store

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/origin"
)

// kindOrigin has a usage, and no record.
const kindOrigin model.Kind = "origin"

func originKey(tenant string, id uint64) model.Key {
	return model.Key{Kind: kindOrigin, ID: fmt.Sprintf("%s/%016x", tenant, id)}
}

// countConfig makes config what s adds to its tenant's routes and origins. The site's
// usage notes what that is, so it is taken off exactly, whichever release added it.
func (tx *Tx) countConfig(s *model.Site, config *shinglev1.SiteConfig) error {
	routes, ids := int32(len(config.GetRoutes())), originIDs(config)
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

// originIDs returns a sorted hash for each of config's origins that differs in its URLs,
// or in a setting for which Envoy would keep a cluster apart.
func originIDs(config *shinglev1.SiteConfig) (ids []uint64) {
	for _, o := range config.GetOrigins() {
		var urls []string
		for _, text := range slices.Concat([]string{o.GetUrl()}, o.GetUrls(), o.GetBackupUrls()) {
			if e, err := origin.ParseURL(text); err == nil {
				urls = append(urls, fmt.Sprintln(e.TLS, e.Host(), e.Port))
			}
		}
		slices.Sort(urls)
		tls, timeout := o.GetTls(), origin.ShortestTimeout(config)
		if backups := len(o.GetBackupUrls()); backups > 0 || tls != nil || timeout != 0 || o.GetProtocol() == shinglev1.Origin_HTTP2 {
			urls = append(urls, fmt.Sprintf("%d %q %q %d %d", backups, tls.GetServerName(), tls.GetCaPem(), timeout, o.GetProtocol()))
		}
		sum := sha256.Sum256([]byte(strings.Join(urls, "")))
		ids = append(ids, binary.BigEndian.Uint64(sum[:]))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
