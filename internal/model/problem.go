package model

import shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"

// IsDNSProblem reports whether code is one that a check of a name's DNS records gives. The other codes come
// from the CA or the operator, and no change to the records mends them.
func IsDNSProblem(code shinglev1.Problem_Code) bool {
	switch code {
	case shinglev1.Problem_DNS_UNAVAILABLE, shinglev1.Problem_PROBE_UNAVAILABLE,
		shinglev1.Problem_PROOF_MISSING, shinglev1.Problem_PROOF_WRONG, shinglev1.Problem_NAME_IN_USE,
		shinglev1.Problem_VOUCHING_REQUIRED, shinglev1.Problem_FRESH_PROOF_REQUIRED,
		shinglev1.Problem_RECORD_MISSING, shinglev1.Problem_RECORD_WRONG, shinglev1.Problem_STRAY_AAAA,
		shinglev1.Problem_CDN_IN_FRONT, shinglev1.Problem_CDN_REDIRECT_LOOP, shinglev1.Problem_TARGET_UNRESOLVED,
		shinglev1.Problem_CAA_FORBIDS, shinglev1.Problem_DELEGATION_MISSING, shinglev1.Problem_DELEGATION_WRONG:
		return true
	default:
		return false
	}
}

// Outgrown reports whether a problem that a check of DNS has found can no longer apply to d: it
// has been verified since, or needs no certificate from a CA.
func (d *Domain) Outgrown(p *shinglev1.Problem) bool {
	switch p.GetCode() {
	case shinglev1.Problem_PROOF_MISSING, shinglev1.Problem_PROOF_WRONG, shinglev1.Problem_NAME_IN_USE,
		shinglev1.Problem_VOUCHING_REQUIRED, shinglev1.Problem_FRESH_PROOF_REQUIRED:
		return d.Verified()
	case shinglev1.Problem_CAA_FORBIDS, shinglev1.Problem_DELEGATION_MISSING, shinglev1.Problem_DELEGATION_WRONG:
		return !d.Managed()
	default:
		return false
	}
}
