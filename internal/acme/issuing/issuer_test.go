package issuing_test

import (
	"crypto/x509"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestLocalCAIsOneAcrossReplicasAndRestarts(t *testing.T) {
	f := storetest.New(t)
	roots := make([][]byte, 3)
	var replicas errgroup.Group
	for i := range roots {
		replicas.Go(func() (err error) {
			roots[i], err = issuing.NewLocal(f.Replica()).RootPEM(t.Context())
			return err
		})
	}
	must(t, replicas.Wait())

	b, err := issuing.NewLocal(f.Replica()).Issue(t.Context(), hostname.MustParse("shop.test"))
	must(t, err)
	leaf, err := x509.ParseCertificate(b.Leaf)
	must(t, err)
	for _, root := range roots {
		options := x509.VerifyOptions{DNSName: "shop.test", Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
		options.Roots.AppendCertsFromPEM(root)
		options.Intermediates.AppendCertsFromPEM(b.ChainPEM())
		_, err := leaf.Verify(options)
		must(t, err)
	}
}
