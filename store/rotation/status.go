package rotation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/membership"
)

// A KeyStatus says which key-encryption keys are in use, and who has them.
type KeyStatus struct {
	// Needed has the ids of those without which the store does not open. The first seals.
	// There are others only until a rotation has finished.
	Needed []string
	// Held has those in this process's key file.
	Held []string
	// Shards has those that are alive or on the roster, in order of id.
	Shards []membership.ShardKeys
	// SecretCount is nil unless it was asked for.
	*SecretCount
}

// Status returns which keys the store needs and which each shard has. It takes a few reads.
func Status(ctx context.Context, s *store.Store) (status KeyStatus, err error) {
	err = s.View(ctx, func(tx *store.Tx) (err error) {
		status, err = readStatus(tx)
		return err
	})
	return status, err
}

// StatusWithCount is [Status] with a count of secrets, for which it reads and opens every secret.
func StatusWithCount(ctx context.Context, s *store.Store) (status KeyStatus, err error) {
	err = s.AtOneRevision(ctx, func(tx *store.Tx) error {
		secrets, err := countSecrets(ctx, s, tx.Position().Revision)
		if err != nil {
			return err
		}
		status, err = readStatus(tx)
		status.SecretCount = secrets
		return err
	})
	return status, err
}

func readStatus(tx *store.Tx) (status KeyStatus, err error) {
	status.Needed, err = tx.NeededKeys()
	if err != nil {
		return status, err
	}
	status.Held, err = tx.Keyring().Reload()
	if err != nil {
		return status, err
	}
	status.Shards, err = membership.ListShardKeys(tx)
	return status, err
}

// IDs returns those of every key that anyone needs or has, starting with the one that seals.
func (s KeyStatus) IDs() (ids []string) {
	all := slices.Concat(s.Needed, s.Held)
	for _, shard := range s.Shards {
		all = slices.Concat(all, shard.GetKeyIds(), shard.GetCopyKeyIds())
	}
	if s.SecretCount != nil {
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
	if s.SecretCount != nil && s.Unreadable > 0 {
		problems = append(problems, s.Damage().Error())
	}
	return problems
}

// Lacks returns those of the problems that are a shard's want of a key. A shard that says
// nothing of its keys has none.
func (s KeyStatus) Lacks() (problems []string) {
	speaking := slices.DeleteFunc(slices.Clone(s.Shards), func(shard membership.ShardKeys) bool { return shard.Silence() != "" })
	for _, id := range s.Needed {
		for _, reason := range membership.Lacking(speaking, id, true) {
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
	if s.SecretCount != nil && s.Secrets[id] > 0 {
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
