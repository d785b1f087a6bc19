package domaindb

import (
	"cmp"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// A shared wildcard's [model.Survey] is kept by every write of a domain beneath it. Domains that
// were there before it was shared are found by the shards, each in its own copy.

// keepSurvey gives d the survey of old, its previous version or nil, for as long as it stays shared.
func keepSurvey(old, d *model.Domain) {
	d.Survey = nil
	if d.Verified() && d.GetShared() && old.Verified() && old.GetShared() {
		d.Survey = old.GetSurvey()
	}
}

// updateSurvey keeps the survey of the wildcard above a domain, as that goes from old to next. Either may be nil.
func updateSurvey(tx *store.Tx, old, next *model.Domain) error {
	excepted := func(d *model.Domain) bool { return d.Verified() && d.GetCertificate() != nil }
	label, parent, _ := strings.Cut(cmp.Or(next, old).GetHostname(), ".")
	if label == "*" || excepted(old) == excepted(next) {
		return nil
	}
	wildcard, err := ServingNamed(tx, "*."+parent)
	if !wildcard.GetShared() {
		return err
	}
	wildcard.Survey = cmp.Or(wildcard.GetSurvey(), new(model.Survey))
	change := wildcard.GetSurvey().Remove
	if excepted(next) {
		change = wildcard.GetSurvey().Add
	}
	if !change(label) {
		return nil
	}
	return store.Annotate(tx, wildcard.Key(), wildcard)
}

// RecordSurvey adds the labels that were found in some partitions to the survey of a wildcard. They were
// looked for in a copy that had that version of it, and so count for no other.
func RecordSurvey(tx *store.Tx, seen *model.Domain, partitions model.PartitionSet, labels []string) error {
	d, err := ServingNamed(tx, seen.GetHostname())
	if d.GetMeta().GetUid() != seen.GetMeta().GetUid() || d.GetMeta().GetGeneration() != seen.GetMeta().GetGeneration() || d.GetSurvey().Over() {
		return err
	}
	d.Survey = cmp.Or(d.GetSurvey(), new(model.Survey))
	d.Survey.Partitions = d.GetSurvey().Surveyed().Union(partitions).Bytes()
	for _, label := range labels {
		d.GetSurvey().Add(label)
	}
	return store.Annotate(tx, d.Key(), d)
}
