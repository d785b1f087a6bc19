package model

import "slices"

const maxExamples = 3

// TallyOf returns a tally of names.
func TallyOf(names ...string) *Tally {
	return new(Tally).Plus(&Tally{Count: int64(len(names)), Examples: names})
}

// Plus returns the sum of two tallies, either of which may be nil.
func (t *Tally) Plus(u *Tally) *Tally {
	if u.GetCount() == 0 {
		return t
	}
	examples := slices.Concat(t.GetExamples(), u.GetExamples())
	slices.Sort(examples)
	return &Tally{Count: t.GetCount() + u.GetCount(), Examples: slices.Clone(examples[:min(len(examples), maxExamples)])}
}

// Add adds the count of other partitions, which may be nil, to c.
func (c *Inventory) Add(other *Inventory) {
	c.Partitions = SetOf(c.GetPartitions()).Union(SetOf(other.GetPartitions())).Bytes()
	c.Certificates += other.GetCertificates()
	c.Expired = c.GetExpired().Plus(other.GetExpired())
	c.Overdue = c.GetOverdue().Plus(other.GetOverdue())
	c.UploadsExpiring = c.GetUploadsExpiring().Plus(other.GetUploadsExpiring())
	c.RejectedSites = c.GetRejectedSites().Plus(other.GetRejectedSites())
	c.UnavailableSites = c.GetUnavailableSites().Plus(other.GetUnavailableSites())
	c.RejectedDomains = c.GetRejectedDomains().Plus(other.GetRejectedDomains())
}
