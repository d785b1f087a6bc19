package store

import (
	"context"

	"github.com/shingle-proxy/shingle/internal/model"
)

// Expect tells the store of a point in its history that a copy has reached, or that an earlier
// process had [Store.Seen]. The store then uses no etcd that contradicts it.
func (s *Store) Expect(m *model.Mark) { s.fence.note(markOf(m)) }

// ExpectCommit is [Store.Expect] for the commit that put a key of [schema.Writers] at a revision.
func (s *Store) ExpectCommit(identity *model.Identity, key string, revision int64) {
	s.expectStamp(identity, stampOf(key, revision))
}

func (s *Store) expectStamp(identity *model.Identity, last stamp) {
	s.fence.note(mark{identity.GetUid(), model.Position{Epoch: identity.GetEpoch(), Revision: last.revision}, last})
}

// Resume comes before a watch. It makes sure that etcd is recent enough to be watched, and that it
// holds the store that was copied or one adopted since. It returns that store's identity, and
// etcd's revision.
func (s *Store) Resume(ctx context.Context, copied *model.Mark) (identity *model.Identity, head int64, err error) {
	if err := s.checkBeforeWatching(ctx); err != nil {
		return nil, 0, err
	}
	s.Expect(copied)
	identity, head, err = s.Head(ctx)
	if err != nil {
		return nil, 0, err
	}
	// A transaction may have met another store before the copy was known of.
	if _, err := s.fence.judge(markOf(copied), observation{identity: identity, revision: head}); err != nil {
		return nil, 0, err
	}
	last, err := s.lastStamp(ctx, head)
	s.expectStamp(identity, last)
	return identity, head, err
}
