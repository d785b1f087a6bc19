package present

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// Probe returns a probe of name, once every shard and relay would answer it. Only the
// first call waits for them, or writes. The name need not be known to the store.
func (p *Presenter) Probe(ctx context.Context, name hostname.Name) (challenge.Probe, error) {
	var record *model.Challenges
	read := func(tx *store.Tx) (err error) {
		record, err = issuingdb.Challenges(tx, model.ProbeKey)
		return err
	}
	err := p.store.View(ctx, read)
	if err == nil && len(record.GetProbeKey()) == 0 {
		err = p.store.Update(ctx, func(tx *store.Tx) error {
			if err := read(tx); err != nil || len(record.GetProbeKey()) > 0 {
				return err
			}
			record.ProbeKey = make([]byte, sha256.Size)
			rand.Read(record.GetProbeKey())
			return issuingdb.PutChallenges(tx, record)
		})
	}
	if err != nil {
		return challenge.Probe{}, fmt.Errorf("get the key for probes: %w", err)
	}
	if written, seen := record.GetMeta().Position(), p.probeKey.Load(); seen == nil || *seen != written {
		if err := p.await(ctx, record); err != nil {
			return challenge.Probe{}, err
		}
		p.probeKey.Store(&written)
	}
	return challenge.NewProbe(record.GetProbeKey(), name), nil
}
