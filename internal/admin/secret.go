package admin

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

// A secret is "shingle_<id>_<random>". The prefix lets a scanner spot one that has
// leaked, and the id says which hash to compare it with.
var (
	tokenID     = regexp.MustCompile(`^[0-9a-f]{32}$`)
	secretShape = regexp.MustCompile(`^shingle_([0-9a-f]{32})_`)
)

var errBadToken = tokenInvalid.errorf("the token is not valid; it may be mistyped or revoked")

// MintOperatorToken creates an operator's token that never expires. It is how the
// first token comes to be, so it asks only for access to the store.
func MintOperatorToken(ctx context.Context, s *store.Store, displayName string) (secret string, err error) {
	var v violations
	v.checkText("display name", displayName, maxDisplayName)
	if err := v.errFor(invalidField); err != nil {
		return "", err
	}
	t := &model.Token{Id: tokendb.ID(nil, serial(random())), Role: shinglev1.Token_OPERATOR, DisplayName: displayName}
	secret = deriveSecret(t.GetId(), "", random())
	t.SecretHash = hash(secret)
	err = s.Update(ctx, func(tx *store.Tx) error {
		tx.Record(model.TokenEvent(shinglev1.Event_CREATED, t))
		return tokendb.Create(tx, t)
	})
	if err != nil {
		return "", fmt.Errorf("create an operator's token: %w", err)
	}
	return secret, nil
}

// CheckToken reports whether the API would accept secret now. An error means that
// the store could not say.
func CheckToken(ctx context.Context, s *store.Store, secret string) (valid bool, err error) {
	_, _, err = authenticate(ctx, s, secret)
	if f, ok := errors.AsType[*failure](err); ok && f.code == codes.Unauthenticated {
		return false, nil
	}
	return err == nil, err
}

// bearer returns the secret that a call presents.
func bearer(ctx context.Context) (string, error) {
	return bearerIn(metadata.ValueFromIncomingContext(ctx, "authorization"))
}

func bearerIn(values []string) (string, error) {
	if len(values) == 1 {
		if scheme, secret, ok := strings.Cut(values[0], " "); ok && strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(secret), nil
		}
	}
	return "", tokenMissing.errorf(`the call has no token; send one header "authorization: Bearer SECRET"`)
}

// authenticate returns the token that has secret. Nothing is cached, so revoking
// one takes effect on every server at once.
func authenticate(ctx context.Context, s *store.Store, secret string) (*model.Token, *store.Reading, error) {
	match := secretShape.FindStringSubmatch(secret)
	if match == nil {
		return nil, nil, errBadToken
	}
	t, reading, err := tokendb.Fetch(ctx, s, match[1])
	switch {
	case err != nil && !missing(err):
		return nil, nil, err
	case !hasSecret(t, secret):
		return nil, nil, errBadToken
	case expired(t):
		return nil, nil, tokenExpired.errorf("the token expired at %s; get a new one", time.UnixMilli(t.GetExpireUnixMilli()).UTC().Format(time.RFC3339))
	}
	return t, reading, nil
}

func expired(t *model.Token) bool {
	return t.GetExpireUnixMilli() != 0 && t.GetExpireUnixMilli() <= time.Now().UnixMilli()
}

func hasSecret(t *model.Token, secret string) bool {
	return hmac.Equal(t.GetSecretHash(), hash(secret))
}

// deriveSecret returns a secret that takes both the creator's secret and the salt
// to work out again. The store never has the first, and the creator never the second.
func deriveSecret(id, creator string, salt []byte) string {
	mac := hmac.New(sha256.New, []byte(creator))
	mac.Write(salt)
	return fmt.Sprintf("shingle_%s_%x", id, mac.Sum(nil))
}

func serial(seed []byte) uint64 { return binary.BigEndian.Uint64(hash(string(seed))) }

func hash(s string) []byte {
	sum := sha256.Sum256([]byte(s))
	return sum[:]
}

func random() []byte {
	b := make([]byte, 32)
	rand.Read(b)
	return b
}
