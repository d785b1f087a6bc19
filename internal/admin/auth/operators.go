package auth

import (
	"maps"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// operatorMemory is how long a token is remembered.
const operatorMemory = 5 * time.Minute

// RecentOperators are the operators' tokens that the store has lately confirmed. The
// zero value has none. It is safe for concurrent use.
type RecentOperators struct {
	mu     sync.Mutex
	tokens map[string]recentOperator // by the hash of the secret
}

type recentOperator struct {
	token *model.Token
	until time.Time
}

// Remember notes that the store has just confirmed t.
func (r *RecentOperators) Remember(secret string, t *model.Token, now time.Time) {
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
	r.tokens[string(HashSecret(secret))] = recentOperator{t, until}
}

// Recall returns the token that has secret, or nil.
func (r *RecentOperators) Recall(secret string, now time.Time) *model.Token {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := r.tokens[string(HashSecret(secret))]; now.Before(o.until) {
		return o.token
	}
	return nil
}

// Forget is for a token that has been revoked.
func (r *RecentOperators) Forget(secretHash []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.tokens, string(secretHash))
}
