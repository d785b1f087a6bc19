package shard

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Get returns the answer for a key. It reports false if it cannot tell: the
// partition is not loaded, or the record is damaged or cannot be read, which it logs.
func (s *Shard) Get(key model.Key) (model.Answer, bool) {
	// The copy has the position of the partition's last write, and the shard has the
	// progress since. That goes first, so that it cannot speak for a write that the
	// read of the copy missed.
	s.mu.Lock()
	progress, loaded := s.positions[key.Partition()], s.loaded.Has(key.Partition())
	s.mu.Unlock()
	if !loaded {
		return model.Answer{}, false
	}

	var (
		answer     model.Answer
		written    model.Position
		unreadable error
	)
	err := s.disk.get(key, func(value []byte, position model.Position) {
		answer, written = (model.Answer{Key: key}), position
		if value != nil {
			answer, unreadable = s.open(key, value)
		}
	})
	switch {
	case err != nil:
		s.condemn(err, key.Partition())
		return model.Answer{}, false
	case written == model.Position{}: // it was let go of in the middle of the read
		return model.Answer{}, false
	case unreadable != nil:
		s.learn(map[model.Key]error{key: unreadable}, model.PartitionSet{})
		return model.Answer{}, false
	}
	answer.Position = progress
	if progress != outranked {
		answer.Position = progress.Max(written)
	}
	return answer, true
}

// open returns the answer in a stored value, less its position.
func (s *Shard) open(key model.Key, value []byte) (answer model.Answer, err error) {
	answer.Key = key
	answer.Record, err = schema.DecodeServed(key, value)
	var values map[string]string
	switch r := answer.Record.(type) {
	case *model.Domain:
		answer.PrivateKey, err = s.store.Keyring().PrivateKey(r)
	case *model.Site:
		values, err = s.store.Keyring().SiteSecrets(key, r.Current(), r.GetLastGood())
	case *model.Rules:
		values, err = s.store.Keyring().RulesSecrets(r)
	}
	if len(values) > 0 {
		answer.Secrets = &model.Secrets{Values: values}
	}
	return answer, err
}

// Domains returns the serving records of a partition, in no order, less any that cannot be read.
func (s *Shard) Domains(p model.Partition) ([]*model.Domain, error) {
	return recordsOf[*model.Domain](s, p, model.KindDomain)
}

// Sites is [Shard.Domains] for sites.
func (s *Shard) Sites(p model.Partition) ([]*model.Site, error) {
	return recordsOf[*model.Site](s, p, model.KindSite)
}

func recordsOf[R model.Record](s *Shard, p model.Partition, kind model.Kind) (records []R, err error) {
	err = s.disk.scan(p, func(key model.Key, value []byte) {
		if key.Kind != kind {
			return
		}
		decoded, _ := schema.DecodeServed(key, value) // Get reports it when the name is asked for
		if record, ok := decoded.(R); ok {
			records = append(records, record)
		}
	})
	if s.condemn(err, p) {
		return nil, err
	}
	return records, err
}

// Holds reports whether partition p is loaded.
func (s *Shard) Holds(p model.Partition) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loaded.Has(p)
}
