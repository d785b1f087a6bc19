package auth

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

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

// A secret is "shingle_<id>_<random>". The prefix lets a scanner spot one that has
// leaked, and the id says which hash to compare it with.
var (
	TokenIDPattern = regexp.MustCompile(`^[0-9a-f]{32}$`)
	secretShape    = regexp.MustCompile(`^shingle_([0-9a-f]{32})_`)
)

// ErrBadToken does not say whether the token ever existed.
var ErrBadToken = apierr.TokenInvalid.Errorf("the token is not valid; it may be mistyped or revoked")

// CheckToken reports whether the API would accept secret now. An error means that
// the store could not say.
func CheckToken(ctx context.Context, s *store.Store, secret string) (valid bool, err error) {
	_, _, err = Authenticate(ctx, s, secret)
	if f, ok := errors.AsType[*apierr.Error](err); ok && f.Code == codes.Unauthenticated {
		return false, nil
	}
	return err == nil, err
}

// BearerIn returns the secret in the values of a call's authorization header.
func BearerIn(values []string) (string, error) {
	if len(values) == 1 {
		if scheme, secret, ok := strings.Cut(values[0], " "); ok && strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(secret), nil
		}
	}
	return "", apierr.TokenMissing.Errorf(`the call has no token; send one header "authorization: Bearer SECRET"`)
}

// Authenticate returns the token that has secret. Nothing is cached, so revoking
// one takes effect on every server at once.
func Authenticate(ctx context.Context, s *store.Store, secret string) (*model.Token, *store.Reading, error) {
	match := secretShape.FindStringSubmatch(secret)
	if match == nil {
		return nil, nil, ErrBadToken
	}
	t, reading, err := tokendb.Fetch(ctx, s, match[1])
	switch {
	case err != nil && !apierr.IsNotFound(err):
		return nil, nil, err
	case !HasSecret(t, secret):
		return nil, nil, ErrBadToken
	case Expired(t):
		return nil, nil, apierr.TokenExpired.Errorf("the token expired at %s; get a new one", time.UnixMilli(t.GetExpireUnixMilli()).UTC().Format(time.RFC3339))
	}
	return t, reading, nil
}

// Expired reports whether t is past its time.
func Expired(t *model.Token) bool {
	return t.GetExpireUnixMilli() != 0 && t.GetExpireUnixMilli() <= time.Now().UnixMilli()
}

// HasSecret reports, in constant time, whether secret is that of t.
func HasSecret(t *model.Token, secret string) bool {
	return hmac.Equal(t.GetSecretHash(), HashSecret(secret))
}

// DeriveSecret returns a secret that takes both the creator's secret and the salt
// to work out again. The store never has the first, and the creator never the second.
func DeriveSecret(id, creator string, salt []byte) string {
	mac := hmac.New(sha256.New, []byte(creator))
	mac.Write(salt)
	return fmt.Sprintf("shingle_%s_%x", id, mac.Sum(nil))
}

// Issue gives t, a token of the platform's that no other creates, an id and a secret. It returns the secret.
func Issue(t *model.Token) (secret string) {
	t.Id = tokendb.ID(nil, Serial(RandomSeed()))
	secret = DeriveSecret(t.GetId(), "", RandomSeed())
	t.SecretHash = HashSecret(secret)
	return secret
}

// Serial returns the part of a token's id that follows from a seed.
func Serial(seed []byte) uint64 { return binary.BigEndian.Uint64(HashSecret(string(seed))) }

// HashSecret returns what the store keeps of a secret.
func HashSecret(s string) []byte {
	sum := sha256.Sum256([]byte(s))
	return sum[:]
}

// RandomSeed returns 32 random bytes.
func RandomSeed() []byte {
	b := make([]byte, 32)
	rand.Read(b)
	return b
}
