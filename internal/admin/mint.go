package admin

import (
	"context"
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

// MintOperatorToken creates an operator's token that never expires. It is how the
// first token comes to be, so it asks only for access to the store.
func MintOperatorToken(ctx context.Context, s *store.Store, displayName string) (secret string, err error) {
	var check request.Checker
	check.Text("display name", displayName, request.MaxDisplayName)
	if err := check.Refusal(); err != nil {
		return "", err
	}
	t := &model.Token{Role: shinglev1.Token_OPERATOR, DisplayName: displayName}
	secret = auth.Issue(t)
	err = s.Update(ctx, func(tx *store.Tx) error {
		tx.Record(model.TokenEvent(shinglev1.Event_CREATED, t))
		return tokendb.Create(tx, t)
	})
	if err != nil {
		return "", fmt.Errorf("create an operator's token: %w", err)
	}
	return secret, nil
}
