package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// A KeyStatus says which key-encryption keys are in use, and who has them.
type KeyStatus struct {
	// Needed has the ids of those without which the store does not open. The first seals.
	// There are others only until a rotation has finished.
	Needed []string
	// Held has those in this process's key file.
	Held []string
	// Shards has those that are alive or on the roster, in order of id.
	Shards []ShardKeys
	// Census is nil unless it was asked for.
	*Census
}

// A Census is a count of secrets.
type Census struct {
	// Secrets has how many there are, by the id of the key that sealed them.
	Secrets map[string]int
	// Unreadable is how many records cannot be decoded or opened. Faults says why for the first few.
	Unreadable int
	Faults     []error
}

const maxFaults = 10

func newCensus() *Census { return &Census{Secrets: make(map[string]int)} }

// Damage returns an error that tells of the records that are unreadable, or nil if none is.
func (c *Census) Damage() error {
	if c.Unreadable == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot be read:\n%w", textutil.Count(c.Unreadable, "record"), errors.Join(c.Faults...))
}

// count takes in a value, and returns its record. It opens its secret too, unless keyring is nil.
func (c *Census) count(key string, value []byte, keyring *Keyring) proto.Message {
	record, err := kindOf(key).decode(value)
	if sealed, context := secretOf(record); err == nil && sealed != nil {
		c.Secrets[sealed.GetKeyId()]++
		if keyring != nil {
			_, err = keyring.open(sealed, context)
		}
	}
	if err != nil {
		if c.Unreadable++; len(c.Faults) < maxFaults {
			c.Faults = append(c.Faults, fmt.Errorf("%q: %w", key, err))
		}
	}
	return record
}

// Keys returns which keys the store needs and which each shard has. It takes a few reads.
func (s *Store) Keys(ctx context.Context) (status KeyStatus, err error) {
	err = s.View(ctx, func(tx *Tx) (err error) {
		status, err = tx.keyStatus()
		return err
	})
	return status, err
}

// CountKeys is [Store.Keys] with a census, for which it reads and opens every secret.
func (s *Store) CountKeys(ctx context.Context) (status KeyStatus, err error) {
	err = s.atOneRevision(ctx, func(tx *Tx) error {
		census, err := s.census(ctx, tx.revision)
		if err != nil {
			return err
		}
		status, err = tx.keyStatus()
		status.Census = census
		return err
	})
	return status, err
}

func (s *Store) census(ctx context.Context, revision int64) (*Census, error) {
	c := newCensus()
	return c, s.scanSecrets(ctx, revision, func(key string, kv *mvccpb.KeyValue) error {
		c.count(key, kv.GetValue(), s.keyring)
		return nil
	})
}

func (s *Store) scanSecrets(ctx context.Context, revision int64, visit func(string, *mvccpb.KeyValue) error) error {
	for _, class := range secretClasses {
		if err := s.scan(ctx, class, revision, visit); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) keyStatus() (status KeyStatus, err error) {
	if status.Needed, err = tx.neededKeys(); err != nil {
		return status, err
	}
	if status.Held, err = tx.keyring.keys.reload(); err != nil {
		return status, err
	}
	status.Shards, err = tx.shardKeys()
	return status, err
}

// IDs returns those of every key that anyone needs or has, starting with the one that seals.
func (s KeyStatus) IDs() (ids []string) {
	all := slices.Concat(s.Needed, s.Held)
	for _, shard := range s.Shards {
		all = slices.Concat(all, shard.GetKeyIds(), shard.GetCopyKeyIds())
	}
	if s.Census != nil {
		all = append(all, slices.Sorted(maps.Keys(s.Secrets))...)
	}
	for _, id := range all {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Problems returns what an operator should see to, each as a phrase, or nothing if all is well.
func (s KeyStatus) Problems() (problems []string) {
	if len(s.Needed) > 1 {
		problems = append(problems, fmt.Sprintf("the rotation to key %s has not finished; unless it is running, run `shingle store key rotate %[1]s`", s.Needed[0]))
	}
	problems = append(problems, s.Lacks()...)
	if s.Census != nil && s.Unreadable > 0 {
		problems = append(problems, s.Damage().Error())
	}
	return problems
}

// Lacks returns those of the problems that are a shard's want of a key. A shard that says
// nothing of its keys has none.
func (s KeyStatus) Lacks() (problems []string) {
	speaking := slices.DeleteFunc(slices.Clone(s.Shards), func(shard ShardKeys) bool { return shard.Silence() != "" })
	for _, id := range s.Needed {
		for _, reason := range lacking(speaking, id, true) {
			if problem := reason + "; it could not restart"; !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	return problems
}

// copiesBehind returns why some shard's copy may need another key than the one that seals.
func (s KeyStatus) copiesBehind(ignoreAway bool) (reasons []string) {
	for _, shard := range s.Shards {
		switch {
		case !shard.Alive && ignoreAway:
		case shard.Silence() != "":
			reasons = append(reasons, shard.Silence())
		case slices.ContainsFunc(shard.GetCopyKeyIds(), func(id string) bool { return id != s.Needed[0] }):
			reasons = append(reasons, fmt.Sprintf("the copy of shard %s has not caught up", shard.ID))
		}
	}
	return reasons
}

// Uses returns what a key is still needed for, or nothing if it can go. Shards that are
// away count unless they are to be ignored, as their copies may need any key.
func (s KeyStatus) Uses(id string, ignoreAway bool) (uses []string) {
	switch i := slices.Index(s.Needed, id); {
	case i == 0:
		return []string{"it seals new secrets"}
	case i > 0:
		return []string{fmt.Sprintf("the rotation to key %s has not finished", s.Needed[0])}
	}
	if s.Census != nil && s.Secrets[id] > 0 {
		uses = append(uses, "it has sealed "+textutil.Count(s.Secrets[id], "secret"))
	}
	for _, shard := range s.Shards {
		if shard.Silence() != "" && (shard.Alive || !ignoreAway) {
			uses = append(uses, shard.Silence()+", and its copy may need this one")
		} else if slices.Contains(shard.GetCopyKeyIds(), id) {
			uses = append(uses, fmt.Sprintf("the copy of shard %s needs it", shard.ID))
		}
	}
	return uses
}
