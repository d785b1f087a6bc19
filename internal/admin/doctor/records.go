package doctor

import (
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// widespread reports whether a tally has over a tenth of all certificates. A large platform
// always has a few whose owners have left.
func (e *exam) widespread(t *model.Tally) bool {
	return 10*t.GetCount() > e.inventory.GetCertificates()
}

func (e *exam) noteUncounted() {
	if n := model.Partitions - model.SetOf(e.inventory.GetPartitions()).Len(); n > 0 {
		e.add(warning, shinglev1.Finding_NOT_CHECKED, "no shard has counted the records of "+textutil.Count(n, "partition"),
			"Check again in a moment. A shard counts them after it starts, which for a large store takes minutes.")
	}
}

func (e *exam) certificates() (sound string) {
	const ask = "`shingle domain check NAME` says what is wrong, and who must act."
	c := e.inventory
	e.addAny(c.GetExpired(), failureIf(e.widespread(c.GetExpired())), shinglev1.Finding_CERTIFICATES_EXPIRED,
		"certificates that have ended", ask+" Delete the domains of customers who have left.")
	e.addAny(c.GetOverdue(), failureIf(e.widespread(c.GetOverdue()) && c.GetOverdue().GetCount() >= 5), shinglev1.Finding_RENEWALS_OVERDUE,
		"managed certificates that are near their end", ask)
	e.addAny(c.GetUploadsExpiring(), warning, shinglev1.Finding_UPLOADS_EXPIRING,
		"uploaded certificates that are near their end", "Upload new ones, or run `shingle domain update NAME --hand-over`.")
	e.noteUncounted()
	if e.storeAnswered("the state of issuing") {
		if n := e.Issuing.GetCounts().GetRenewalFailing(); n > 0 {
			e.add(warning, shinglev1.Finding_RENEWALS_FAILING, textutil.Count(n, "certificate")+" could not be renewed",
				"Find them with `shingle domain list --filter 'problems:*'`. "+ask)
		}
		if e.Issuing.GetPaused() {
			e.add(warning, shinglev1.Finding_ISSUING_PAUSED, "issuing is paused, so nothing is ordered or renewed by ACME", "Run `shingle issuing resume`.")
		}
		if p := e.Issuing.GetProblem(); p != nil {
			e.add(warning, shinglev1.Finding_ISSUING_HELD_UP, "no order can be placed: "+p.GetMessage(),
				"An outage or a wait needs nothing, as Shingle tries again. For a refused account, check the --acme- flags.")
		}
		if n := e.Issuing.GetCounts().GetRevoked(); n > 0 {
			e.add(warning, shinglev1.Finding_CERTIFICATES_REVOKED, "revoked and not yet replaced: "+textutil.Count(n, "certificate"),
				"Visitors' browsers may refuse them. Find them with `shingle domain list --filter 'problems:*'`. "+ask)
		}
		e.heldUpCAs()
		e.refusedAccounts()
	}
	return fmt.Sprintf("of %s, none is near its end", textutil.Count(c.GetCertificates(), "certificate"))
}

func (e *exam) rejections() (sound string) {
	const mend = "`shingle site status TENANT/SITE` gives Envoy's reason. Mend the site"
	e.addAny(e.inventory.GetUnavailableSites(), failure, shinglev1.Finding_SITES_UNAVAILABLE,
		"sites that answer 503, as Envoy rejected them and they have no good version", mend+".")
	e.addAny(e.inventory.GetRejectedSites(), warning, shinglev1.Finding_SITES_REJECTED,
		"sites whose newest version an Envoy rejected", mend+", or run `shingle site rollback TENANT/SITE`.")
	e.addAny(e.inventory.GetRejectedDomains(), warning, shinglev1.Finding_DOMAINS_REJECTED,
		"domains whose certificate or host an Envoy rejected", "`shingle domain status NAME` gives Envoy's reason. The domain's next write tries it again.")
	e.noteUncounted()
	return "no site or domain stands rejected"
}
