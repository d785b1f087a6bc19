package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// refusalLogInterval keeps a peer that retries from filling the log.
const refusalLogInterval = 10 * time.Second

// An Identity is a process's certificate and key, and the roots that it trusts. It
// reads them again for each handshake, as handshakes are few and a watch on files
// misses some of the ways to replace them. Goroutines may share it.
type Identity struct {
	dir  string
	role Role
	log  *slog.Logger

	mu          sync.Mutex
	good        *keySet   // the last that could be used
	problem     string    // why the files cannot be, as last logged
	lastRefusal time.Time // that was logged
}

// Load reads ca.crt, tls.crt and tls.key in dir. Later handshakes use whatever has
// replaced them, unless that is half-written, invalid or for another role.
func Load(dir string, log *slog.Logger) (*Identity, error) {
	id := &Identity{dir: dir, log: log}
	set, err := id.read()
	if err != nil {
		return nil, fmt.Errorf("TLS files in %s: %w", dir, err)
	}
	id.good, id.role = set, set.role
	return id, nil
}

func (id *Identity) read() (*keySet, error) {
	f, err := readFiles(id.dir)
	if err != nil {
		return nil, err
	}
	if id.good != nil && f == id.good.files {
		return id.good, nil
	}
	return f.parse()
}

// current returns the set for a handshake that starts now.
func (id *Identity) current() *keySet {
	id.mu.Lock()
	defer id.mu.Unlock()
	set, err := id.read()
	if err == nil && set.role != id.role {
		err = fmt.Errorf("%s is for %s, not %s", CertFile, set.role, id.role)
	}
	if err != nil {
		if problem := describe(err); problem != id.problem {
			id.problem = problem
			id.log.Warn("the TLS files cannot be used; keeping the last good ones", "dir", id.dir, "error", err, "expires", id.good.pair.Leaf.NotAfter)
		}
		return id.good
	}
	if set != id.good {
		id.log.Info("loaded renewed TLS files", "dir", id.dir, "expires", set.pair.Leaf.NotAfter)
	}
	id.good, id.problem = set, ""
	return set
}

// Expiry returns the end of the certificate that a handshake would now present.
func (id *Identity) Expiry() time.Time { return id.current().pair.Leaf.NotAfter }

// describe returns err's text without the time of day that x509 puts in some.
func describe(err error) string {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "not valid now: " + invalid.Cert.SerialNumber.String()
	}
	return err.Error()
}

// checkPeer accepts a chain from a trusted root for one of the given roles.
func (id *Identity) checkPeer(chain []*x509.Certificate, usage x509.ExtKeyUsage, peers ...Role) error {
	if len(chain) == 0 {
		return errors.New("the peer has no certificate")
	}
	role, err := roleOf(chain[0])
	if err != nil {
		return fmt.Errorf("check the peer: %w", err)
	}
	if !slices.Contains(peers, role) {
		return fmt.Errorf("the peer's certificate is for %s, not %s", role, join(peers, " or "))
	}
	if err := id.current().verify(chain, usage); err != nil {
		return fmt.Errorf("check the peer: %w", err)
	}
	return nil
}

// refused logs why a client was turned away, which TLS does not tell the client.
func (id *Identity) refused(err error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if time.Since(id.lastRefusal) >= refusalLogInterval {
		id.lastRefusal = time.Now()
		id.log.Warn("refused a TLS client", "error", err)
	}
}
