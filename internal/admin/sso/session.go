package sso

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

const (
	// maxSessions is how many tokens a person keeps. A further sign-in ends the oldest.
	maxSessions = 20
	// endedAtOnce fit in a transaction.
	endedAtOnce = 32
	pageSize    = 500
)

// startSession returns the secret of a new token. Only a sign-in adds a person's token, so
// clearing the old ones here is enough to keep them from piling up.
func (s *Service) startSession(ctx context.Context, who person, role shinglev1.Token_Role) (secret string, err error) {
	if err := s.endOldSessions(ctx, who); err != nil {
		return "", fmt.Errorf("delete old sessions: %w", err)
	}
	t := &model.Token{
		Role: role, Person: who.name, DisplayName: displayName(who),
		ExpireUnixMilli: s.now().Add(s.config.Session).UnixMilli(),
	}
	secret = auth.Issue(t)
	return secret, s.store.Update(ctx, func(tx *store.Tx) error {
		tx.SetAuthor(t.GetId())
		tx.SetPerson(who.name)
		tx.Record(model.TokenEvent(shinglev1.Event_CREATED, t))
		return tokendb.Create(tx, t)
	})
}

func displayName(who person) string { return printable("OpenID Connect subject " + who.subject) }

// An ending is a session that is to be deleted.
type ending struct{ id, why string }

func (s *Service) endOldSessions(ctx context.Context, who person) error {
	all, err := s.sessions(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b *model.Token) int { return cmp.Compare(b.GetCreateUnixMilli(), a.GetCreateUnixMilli()) })
	var endings []ending
	room := maxSessions - 1
	for _, t := range all {
		if t.GetExpireUnixMilli() <= s.now().UnixMilli() {
			endings = append(endings, ending{t.GetId(), "it had expired"})
		} else if t.GetDisplayName() == displayName(who) {
			if room--; room < 0 {
				endings = append(endings, ending{t.GetId(), "its person has too many newer sessions"})
			}
		}
	}
	for batch := range slices.Chunk(endings, endedAtOnce) {
		if err := s.store.Update(ctx, func(tx *store.Tx) error { return end(tx, batch) }); err != nil {
			return err
		}
	}
	return nil
}

// sessions returns every person's tokens. It reads the platform's, and no tenant's.
func (s *Service) sessions(ctx context.Context) (all []*model.Token, _ error) {
	for cursor := ""; ; {
		var page []store.Listed[*model.Token]
		err := s.store.View(ctx, func(tx *store.Tx) (err error) {
			page, err = tokendb.List(tx, new(model.Tenant), cursor, pageSize)
			return err
		})
		for _, listed := range page {
			if cursor = listed.Cursor; listed.Record.GetPerson() != "" {
				all = append(all, listed.Record)
			}
		}
		if err != nil || len(page) < pageSize {
			return all, err
		}
	}
}

func end(tx *store.Tx, endings []ending) error {
	for _, e := range endings {
		t, err := tokendb.Get(tx, e.id)
		found, err := store.Found(err) // another sign-in may have been first
		if found {
			tx.Record(model.TokenEvent(shinglev1.Event_DELETED, t).Saying(e.why))
			err = tokendb.Delete(tx, t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
