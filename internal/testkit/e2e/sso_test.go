package e2e

import (
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/oidctest"
)

func TestShingleStartsWhileItsIdentityProviderIsDown(t *testing.T) {
	t.Parallel()
	provider := oidctest.New(t)
	provider.SetDown(true)
	startDev(t, t.TempDir(), provider.Flags("https://shingle.example.net")...).run("tenant list")
}
