package doctor

import (
	"cmp"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// refusalShown is for how long an account that the CA has refused is news.
const refusalShown = 7 * 24 * time.Hour

func (e *exam) refusedAccounts() {
	for _, a := range e.Issuing.GetAccounts() {
		if e.Now.Sub(a.GetRefuseTime().AsTime()) < refusalShown {
			e.add(warning, shinglev1.Finding_ACME_ACCOUNT_REFUSED, "the CA has refused the account "+cmp.Or(a.GetUrl(), "that was imported")+": "+a.GetRefusal(),
				"Another takes its place, as `shingle issuing status` shows. Raised limits, and CAA records that name the account, do not carry over.")
		}
	}
}

// heldUpCAs warns of each CA that the others are standing in for.
func (e *exam) heldUpCAs() {
	for _, ca := range e.Issuing.GetCas() {
		if p := ca.GetProblem(); p != nil && e.Issuing.GetProblem() == nil {
			e.add(warning, shinglev1.Finding_CA_HELD_UP, "no order can be placed at "+ca.GetDirectory()+": "+p.GetMessage(),
				"Orders go to the other CAs, unless CAA records forbid those. For a refused account, check that CA's settings.")
		}
	}
}
