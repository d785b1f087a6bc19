package sso

import (
	"crypto/rand"
	"fmt"
	"time"

	"golang.org/x/oauth2"
)

// attemptLife leaves time to find a password and a second factor.
const attemptLife = 15 * time.Minute

// An attempt is one sign-in, between the browser's leaving for the provider and its return.
type attempt struct {
	state    string // ties the callback to the browser
	nonce    string // ties the ID token to it
	verifier string // ties the code to it, by PKCE
	expiry   time.Time
}

func newAttempt(now time.Time) attempt {
	return attempt{rand.Text(), rand.Text(), oauth2.GenerateVerifier(), now.Add(attemptLife)}
}

func (a attempt) String() string {
	return fmt.Sprintf("%s %s %s %d", a.state, a.nonce, a.verifier, a.expiry.Unix())
}

func parseAttempt(text string) (a attempt, ok bool) {
	var expiry int64
	_, err := fmt.Sscanf(text, "%s %s %s %d", &a.state, &a.nonce, &a.verifier, &expiry)
	a.expiry = time.Unix(expiry, 0)
	return a, err == nil
}
