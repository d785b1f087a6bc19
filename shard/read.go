package shard

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// Get returns the answer for a key. It reports false if it cannot tell: the
// partition is not loaded, or the record cannot be read, which it logs.
func (s *Shard) Get(key model.Key) (model.Answer, bool) {
	// The disk has the position of the partition's last write, and memory has the
	// progress since. Memory goes first, so that it cannot speak for a write that
	// the read from disk missed.
	s.mu.Lock()
	progress := s.positions[key.Partition()]
	s.mu.Unlock()
	if progress == (model.Position{}) {
		return model.Answer{}, false
	}

	answer := model.Answer{Key: key}
	err := s.disk.get(key, func(value []byte, written model.Position) (err error) {
		answer.Position = progress.Max(written)
		if value != nil {
			answer.Record, err = store.Decode(key, value)
		}
		return err
	})
	if domain, ok := answer.Record.(*model.Domain); ok {
		answer.PrivateKey, err = s.store.Keyring().PrivateKey(domain)
	}
	if err != nil {
		s.log.Error("cannot read a record", "key", key.String(), "error", err)
		return model.Answer{}, false
	}
	return answer, true
}

// Domains returns the serving records of a partition, less any that cannot be read.
func (s *Shard) Domains(p model.Partition) ([]*model.Domain, error) {
	var domains []*model.Domain
	err := s.disk.scan(p, model.KindDomain, func(key model.Key, value []byte) {
		record, _ := store.Decode(key, value) // Get reports it when the name is asked for
		if domain, ok := record.(*model.Domain); ok {
			domains = append(domains, domain)
		}
	})
	return domains, err
}
