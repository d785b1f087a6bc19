package issuing

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
)

// ShortestChain as a [CA.PreferredChain] means the one with the fewest certificates. Of equals it
// is the CA's choice, as the sizes of signatures would send each leaf to a root at random.
const ShortestChain = "shortest"

// preferChain returns the leaf of best with the chain that the operator prefers, of its own and
// those at the URLs given (RFC 8555, section 7.4.2). One that cannot be had or served is passed over.
func (j *job) preferChain(ctx context.Context, best certs.Bundle, alternates []string) certs.Bundle {
	want := j.ca.PreferredChain
	for _, url := range alternates {
		if want == "" || rootOf(best) == want {
			break
		}
		other, err := j.alternate(ctx, url, best)
		switch {
		case err != nil:
			j.s.Log.Warn("cannot use one of the CA's other chains", "hostname", j.name.String(), "directory", j.ca.Directory, "error", err)
		case rootOf(other) == want, want == ShortestChain && len(other.Intermediates) < len(best.Intermediates):
			best = other
		}
	}
	return best
}

// alternate fetches another chain for the leaf of first.
func (j *job) alternate(ctx context.Context, url string, first certs.Bundle) (certs.Bundle, error) {
	chain, _, err := j.ca.client.Certificate(ctx, j.signer, url)
	if err != nil {
		return first, err
	}
	other, err := certs.Parse(chain, first.KeyPEM(), j.name, time.Now())
	if err == nil && !bytes.Equal(other.Leaf, first.Leaf) {
		err = errors.New("it has another leaf")
	}
	return other, err
}

// rootOf returns the common name of the root that b leads to.
func rootOf(b certs.Bundle) string {
	top := b.Leaf
	if n := len(b.Intermediates); n > 0 {
		top = b.Intermediates[n-1]
	}
	c, err := x509.ParseCertificate(top)
	if err != nil {
		return ""
	}
	return c.Issuer.CommonName
}
