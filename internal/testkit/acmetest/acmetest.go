// Package acmetest gives tests an ACME CA on loopback: Pebble, behind a front that adds
// what Let's Encrypt has and Pebble lacks, and can stop an order at any step.
package acmetest

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/acme"
	pebbleca "github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
)

const (
	defaultIdentity = "ca.acmetest.example"
	// ShortLived is a profile.
	ShortLived = "shortlived"
	// shortLife is how long its certificates last.
	shortLife = 160 * time.Hour

	defaultProfile = "default"
)

// Config says what kind of CA to be. The zero value validates nothing and has no limits.
type Config struct {
	// DNS is the resolver, a dnstest server. If it is zero, every challenge passes unchecked.
	DNS netip.AddrPort
	// HTTPPort is where HTTP-01 challenges are looked for. Addresses other than loopback
	// are taken not to exist.
	HTTPPort uint16
	// Identity is what the CA calls itself in CAA records: ca.acmetest.example if it is empty.
	Identity string
	// TwoChains gives certificates a chain of two intermediates, and an alternate of one.
	TwoChains bool
	// Life is that of a certificate whose order names no profile: 90 days if it is zero.
	Life time.Duration
	// RequireEAB has accounts bound to [CA.EABKeyID] and [CA.EABKey].
	RequireEAB bool
	// BadNoncePercent of good nonces are rejected.
	BadNoncePercent int
	// ARIRetry is how soon clients are told to ask about renewal again: 6 hours if it is zero.
	ARIRetry time.Duration
	Limits   Limits
}

// A CA is safe for concurrent use, and ends with the test. Pebble leaves a goroutine
// behind, in va.VAImpl.processTasks.
type CA struct {
	// Directory is its URL.
	Directory string
	// TLSRootFile has, as PEM, what verifies the directory's own certificate. Client trusts it.
	TLSRootFile string
	Client      *http.Client
	// Roots verifies the certificates that it issues.
	Roots *x509.CertPool
	// ShortRoot is the common name of the root of the shorter of [Config.TwoChains].
	ShortRoot string
	// EABKey is in base64url.
	EABKeyID, EABKey string

	config Config
	db     *db.MemoryStore
	pebble http.Handler
	closed chan struct{}
	down   atomic.Bool

	// ordering is held from judging a new order until it is counted.
	ordering sync.Mutex

	mu           sync.Mutex
	orders       []*order
	holds        []*Hold
	forbidden    map[string]bool
	refusals     map[Step]*acme.ProblemDetails
	waits        map[Step]time.Duration
	delayed      map[string]*validation // by name
	refuseUntil  time.Time
	rateLimited  int
	renewalTimes map[string]window // by serial number
	revokers     map[string]string // the account that last asked, by certificate in base64url
}

// New starts a CA.
func New(tb testing.TB, c Config) *CA {
	tb.Helper()
	ca := &CA{
		TLSRootFile: filepath.Join(tb.TempDir(), "acme-tls.pem"),
		Roots:       x509.NewCertPool(),
		EABKeyID:    "acmetest",
		EABKey:      base64.RawURLEncoding.EncodeToString([]byte(rand.Text() + rand.Text())),

		config:       c,
		db:           db.NewMemoryStore(),
		closed:       make(chan struct{}),
		forbidden:    make(map[string]bool),
		refusals:     make(map[Step]*acme.ProblemDetails),
		waits:        make(map[Step]time.Duration),
		delayed:      make(map[string]*validation),
		renewalTimes: make(map[string]window),
		revokers:     make(map[string]string),
	}
	must(tb, ca.db.AddExternalAccountKeyByID(ca.EABKeyID, ca.EABKey))
	quiet := log.New(io.Discard, "", 0)
	alternates := 0
	if c.TwoChains {
		alternates = 1
	}
	signer := pebbleca.New(quiet, ca.db, "", "ecdsa", alternates, 1+alternates, map[string]pebbleca.Profile{
		defaultProfile: {ValidityPeriod: uint64(cmp.Or(c.Life, 90*24*time.Hour).Seconds())},
		ShortLived:     {ValidityPeriod: uint64(shortLife.Seconds())},
	})
	ca.Roots.AddCert(signer.GetRootCert(0).Cert)
	if c.TwoChains {
		issuer := signer.GetIntermediateCert(1).Cert
		ca.ShortRoot = issuer.Issuer.CommonName
		ca.Roots.AddCert(issuer) // Pebble does not give out the one above, which stands for that root
	}
	withEnvironment(tb, c, func() {
		validator := va.New(quiet, int(c.HTTPPort), 0, false, loopbackOnly(tb, c.DNS), ca.db)
		front := wfe.New(quiet, ca.db, validator, signer, []string{cmp.Or(c.Identity, defaultIdentity)}, false, c.RequireEAB, 0, 0)
		ca.pebble = front.Handler()
	})

	server := httptest.NewUnstartedServer(http.HandlerFunc(ca.serve))
	server.Config.ErrorLog = quiet // clients are killed in mid-handshake
	server.StartTLS()
	tb.Cleanup(func() {
		close(ca.closed)
		server.Close()
	})
	ca.Directory, ca.Client = server.URL+wfe.DirectoryPath, server.Client()
	must(tb, os.WriteFile(ca.TLSRootFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return ca
}

var environment sync.Mutex

// withEnvironment calls start with the variables from which Pebble's constructors take
// their settings. Parallel tests may not use t.Setenv.
func withEnvironment(tb testing.TB, c Config, start func()) {
	tb.Helper()
	environment.Lock()
	defer environment.Unlock()
	for name, value := range map[string]string{
		"PEBBLE_VA_NOSLEEP":          "true",
		"PEBBLE_VA_ALWAYS_VALID":     strconv.FormatBool(!c.DNS.IsValid()),
		"PEBBLE_WFE_NONCEREJECT":     strconv.Itoa(c.BadNoncePercent),
		"PEBBLE_AUTHZREUSE":          "0",
		"PEBBLE_WFE_ORDERS_PER_PAGE": "1000",
	} {
		must(tb, os.Setenv(name, value)) //nolint:usetesting // As above.
	}
	start()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
