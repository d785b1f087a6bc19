package admin

import (
	"bytes"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

var uploadFields = map[certs.Part]string{certs.PartCertificate: "certificate_pem", certs.PartKey: "private_key_pem"}

// checkUpload returns the edit that gives a domain an upload. With no upload it
// keeps the present certificate, or if drop is set, any but an uploaded one.
func checkUpload(c *call, host hostname.Name, path string, upload *shinglev1.CertificateUpload, drop bool) edit[*model.Domain] {
	if upload == nil {
		return func(_ *store.Tx, d *model.Domain) error {
			if drop && uploaded(d.GetCertificate()) {
				d.Certificate = nil
			}
			return nil
		}
	}
	bundle, err := certs.Parse([]byte(upload.GetCertificatePem()), []byte(upload.GetPrivateKeyPem()), host, time.Now())
	if e, ok := errors.AsType[*certs.Error](err); ok {
		c.check.Invalid(apierr.Join(path, uploadFields[e.Part]), "%s", e.Reason)
	}
	return func(tx *store.Tx, d *model.Domain) error {
		old := d.GetCertificate()
		if err := domaindb.SetCertificate(tx, d, bundle, shinglev1.Certificate_UPLOADED); err != nil {
			return err
		}
		// A key is sealed differently each time, which would pass for a change.
		if uploaded(old) && bytes.Equal(old.GetLeaf(), bundle.Leaf) && old.GetChainId() == d.GetCertificate().GetChainId() {
			d.Certificate = old
		}
		return nil
	}
}

func uploaded(c *model.Certificate) bool { return c.GetSource() == shinglev1.Certificate_UPLOADED }

func showCertificate(c *model.Certificate, source shinglev1.Certificate_Source) (*shinglev1.Certificate, error) {
	if c.GetLeaf() == nil { // as in the catalog, whose digests have only what filters ask about
		return &shinglev1.Certificate{Source: source, ExpireTime: timestamppb.New(c.NotAfter())}, nil
	}
	info, err := certs.Describe(c.GetLeaf())
	return &shinglev1.Certificate{
		Source:            source,
		DnsNames:          info.DNSNames,
		Issuer:            info.Issuer,
		SerialNumber:      info.Serial,
		Sha256Fingerprint: info.SHA256,
		KeyType:           info.KeyType,
		StartTime:         timestamppb.New(info.NotBefore),
		ExpireTime:        timestamppb.New(info.NotAfter),
	}, err
}
