package model

import shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"

// Verified reports whether d is its name's serving record, and not a pending
// claim. A nil Domain is not.
func (d *Domain) Verified() bool {
	return d.GetProof() != shinglev1.Domain_PROOF_UNSPECIFIED
}

// Serves reports whether d answers requests, as opposed to only lending a certificate.
func (d *Domain) Serves() bool { return d.GetSite() != nil || d.GetRedirect() != nil }

// Uploaded reports whether d has a certificate that Shingle could not get again.
func (d *Domain) Uploaded() bool {
	return d.GetCertificate().GetSource() == shinglev1.Certificate_UPLOADED
}

// Annotated reports whether the metadata of d, even if it has none, is what the platform has
// said of it. A nil Domain's is not.
func (d *Domain) Annotated() bool {
	return d != nil && (!d.GetUnannotated() || len(d.GetMetadata()) > 0)
}

// Vouched reports whether d's proof is the platform's word.
func (d *Domain) Vouched() bool { return d.GetProof() == shinglev1.Domain_VOUCHED }
