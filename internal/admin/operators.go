package admin

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// The cluster is looked at most when etcd is down. So its methods, and no others, take
// an operator's token that was good within operatorMemory, if the store has not
// answered after storePatience.
const (
	operatorMemory = 5 * time.Minute
	storePatience  = time.Second
)

// identify returns the token of the caller of a method.
func (s *server) identify(ctx context.Context, method, secret string) (*model.Token, *store.Reading, error) {
	var known *model.Token
	if strings.HasPrefix(method, "/"+shinglev1.ClusterService_ServiceDesc.ServiceName+"/") {
		known = s.operators.recall(secret, time.Now())
	}
	if known != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, storePatience)
		defer cancel()
	}
	t, reading, err := authenticate(ctx, s.Store, secret)
	switch {
	case known != nil && errors.Is(err, store.ErrUnavailable):
		return known, nil, nil
	case errors.Is(err, errBadToken):
		s.operators.forget(hash(secret))
	case t.GetRole() == shinglev1.Token_OPERATOR:
		s.operators.remember(secret, t, time.Now())
	}
	return t, reading, err
}

// recentOperators are the operators' tokens that the store has lately confirmed. The
// zero value has none. It is safe for concurrent use.
type recentOperators struct {
	mu     sync.Mutex
	tokens map[string]recentOperator // by the hash of the secret
}

type recentOperator struct {
	token *model.Token
	until time.Time
}

func (r *recentOperators) remember(secret string, t *model.Token, now time.Time) {
	until := now.Add(operatorMemory)
	if expiry := t.GetExpireUnixMilli(); expiry != 0 && expiry < until.UnixMilli() {
		until = time.UnixMilli(expiry)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tokens == nil {
		r.tokens = make(map[string]recentOperator)
	}
	maps.DeleteFunc(r.tokens, func(_ string, o recentOperator) bool { return !now.Before(o.until) })
	r.tokens[string(hash(secret))] = recentOperator{t, until}
}

// recall returns the token that has secret, or nil.
func (r *recentOperators) recall(secret string, now time.Time) *model.Token {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := r.tokens[string(hash(secret))]; now.Before(o.until) {
		return o.token
	}
	return nil
}

func (r *recentOperators) forget(secretHash []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.tokens, string(secretHash))
}
