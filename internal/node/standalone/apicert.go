package standalone

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"
)

// rereadAfter keeps a flood of handshakes from being one of reads.
const rereadAfter = time.Second

// A KeyPair names the PEM files of a certificate chain and its private key.
type KeyPair struct{ CertFile, KeyFile string }

// An apiCert is the admin API's certificate, which follows its files as they are renewed.
type apiCert struct {
	files KeyPair
	log   *slog.Logger

	mu      sync.Mutex
	good    *tls.Certificate // the last that could be used
	read    time.Time
	failing bool
}

// loadAPICert returns nil for the zero KeyPair.
func loadAPICert(files KeyPair, log *slog.Logger) (*apiCert, error) {
	if files == (KeyPair{}) {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("the admin API's certificate, %s with %s: %w", files.CertFile, files.KeyFile, err)
	}
	return &apiCert{files: files, log: log, good: &pair, read: time.Now()}, nil
}

func (c *apiCert) current(now time.Time) *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.read) < rereadAfter {
		return c.good
	}
	pair, err := tls.LoadX509KeyPair(c.files.CertFile, c.files.KeyFile)
	if err == nil {
		c.good = &pair
	} else if !c.failing {
		c.log.Warn("the admin API's certificate cannot be used; keeping the last good one", "error", err, "expires", c.good.Leaf.NotAfter)
	}
	c.read, c.failing = now, err != nil
	return c.good
}

// secure adds TLS to l, unless c is nil.
func (c *apiCert) secure(l net.Listener) net.Listener {
	if c == nil {
		return l
	}
	return tls.NewListener(l, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current(time.Now()), nil },
		NextProtos:     []string{"h2", "http/1.1"},
	})
}

// apiURL returns where a client finds the API: with TLS, at a name that its certificate is for.
func (d *deployment) apiURL() string {
	if d.apiCert == nil {
		return "http://" + d.API.String()
	}
	leaf, host := d.apiCert.current(time.Now()).Leaf, d.API.Addr().String()
	candidates := append([]string{host}, leaf.DNSNames...)
	for _, ip := range leaf.IPAddresses {
		candidates = append(candidates, ip.String())
	}
	for _, name := range candidates {
		if !strings.HasPrefix(name, "*") && leaf.VerifyHostname(name) == nil {
			host = name
			break
		}
	}
	return "https://" + net.JoinHostPort(host, strconv.Itoa(int(d.API.Port())))
}
