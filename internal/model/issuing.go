package model

import (
	"time"

	"github.com/cespare/xxhash/v2"
)

// NewOrder returns an order for d's next certificate, of which nothing has been done.
func NewOrder(d *Domain) *Order {
	return &Order{Hostname: d.GetHostname(), DomainUid: d.GetMeta().GetUid(), Succeeds: xxhash.Sum64(d.GetCertificate().GetLeaf())}
}

// For reports whether o is for d as it is now. Either may be nil.
func (o *Order) For(d *Domain) bool {
	return o != nil && o.GetDomainUid() == d.GetMeta().GetUid() && o.GetSucceeds() == xxhash.Sum64(d.GetCertificate().GetLeaf())
}

// AwaitsDNS reports whether the latest failure was in the name's own records, and so
// cost the CA nothing.
func (o *Order) AwaitsDNS() bool { return IsDNSProblem(o.GetFailure()) }

// Standing returns how o stands with the CA at a directory, or nil if that has not been tried.
func (o *Order) Standing(directory string) *Standing {
	for _, s := range o.GetStandings() {
		if s.GetDirectory() == directory {
			return s
		}
	}
	return nil
}

// Revoked reports whether the operator has had c revoked.
func (c *Certificate) Revoked() bool { return c.GetRevokeUnix() != 0 }

// Lapsed reports whether a is the same as no allowance having been drawn on.
func (a *Allowance) Lapsed(now time.Time) bool {
	return max(a.GetFullUnixMilli(), a.GetHeldUnixMilli(), a.GetLineUnixMilli(), a.GetReservedUnixMilli(), a.GetTurnUnixMilli()) <= now.UnixMilli()
}

// Ordered reports whether a is known to have ordered c, whether or not for Shingle.
func (a *Account) Ordered(c *Certificate) bool {
	return c.GetAccount() == a.GetId() || c.GetAcmeAccount() != "" && c.GetAcmeAccount() == a.GetUrl()
}

// Issuing is all that is stored about issuing for the fleet as a whole.
type Issuing struct {
	Control        *IssuingControl
	Accounts       []*Account // oldest first
	QueueSummaries []*QueueSummary
	// RetryNow has hostnames whose orders were told not to wait, and whose shards have
	// yet to notice.
	RetryNow []string
}

// Account returns the account with an id, or nil.
func (i Issuing) Account(id uint64) *Account {
	for _, a := range i.Accounts {
		if a.GetId() == id {
			return a
		}
	}
	return nil
}

// Current returns the account that places orders at a CA, or nil.
func (i Issuing) Current(directory string) (current *Account) {
	for _, a := range i.Accounts {
		if a.GetDirectory() == directory && a.GetRefusal() == "" {
			current = a
		}
	}
	return current
}

// QueueSummary returns the one that speaks for a partition, or nil.
func (i Issuing) QueueSummary(p Partition) *QueueSummary {
	for _, o := range i.QueueSummaries {
		if SetOf(o.GetPartitions()).Has(p) {
			return o
		}
	}
	return nil
}
