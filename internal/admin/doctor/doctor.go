// Package doctor checks a deployment. [Gather] reads what the processes already know, at a
// cost that does not grow with the number of domains, and [Facts.Check] judges that.
package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/rotation"
)

// Facts are what is known of a deployment.
type Facts struct {
	Now     time.Time
	Cluster *shinglev1.Cluster
	Health  []*model.Health
	// StoreErr says why etcd did not answer. Some of the fields after it are then unset.
	StoreErr error
	Space    store.Space
	Backlog  eventlog.Backlog
	Keys     rotation.KeyStatus
	Issuing  *shinglev1.Issuing
}

// Gather asks etcd for its part of the facts, but for Issuing.
func (f *Facts) Gather(ctx context.Context, s *store.Store) (err error) {
	f.Space, err = s.Space(ctx)
	if err != nil {
		return err
	}
	f.Backlog, err = eventlog.MeasureBacklog(ctx, s, longBacklog)
	if err != nil {
		return err
	}
	f.Keys, err = rotation.Status(ctx, s)
	return err
}

// Check returns what is wrong, and for each topic where nothing is, what was seen.
func (f *Facts) Check() *shinglev1.Checkup {
	inventory := new(model.Inventory)
	for _, v := range f.Health {
		inventory.Add(v.GetInventory())
	}
	checkup := new(shinglev1.Checkup)
	for _, topic := range []struct {
		shinglev1.Finding_Topic
		// check returns what to say if it finds nothing.
		check func(*exam) (sound string)
	}{
		{shinglev1.Finding_ETCD, (*exam).etcd},
		{shinglev1.Finding_SHARDS, (*exam).shards},
		{shinglev1.Finding_KEYS, (*exam).keys},
		{shinglev1.Finding_MUTUAL_TLS, (*exam).mutualTLS},
		{shinglev1.Finding_CERTIFICATES, (*exam).certificates},
		{shinglev1.Finding_REJECTIONS, (*exam).rejections},
		{shinglev1.Finding_ENVOYS, (*exam).envoys},
		{shinglev1.Finding_VERSIONS, (*exam).versions},
		{shinglev1.Finding_DNS, (*exam).resolver},
	} {
		e := &exam{Facts: f, inventory: inventory}
		if sound := topic.check(e); len(e.findings) == 0 {
			e.add(shinglev1.Finding_OK, shinglev1.Finding_SOUND, sound, "")
		}
		for _, finding := range e.findings {
			finding.Topic, checkup.Level = topic.Finding_Topic, max(checkup.GetLevel(), finding.GetLevel())
		}
		checkup.Findings = append(checkup.Findings, e.findings...)
	}
	return checkup
}

const (
	warning = shinglev1.Finding_WARNING
	failure = shinglev1.Finding_FAILURE
)

func failureIf(grave bool) shinglev1.Finding_Level {
	if grave {
		return failure
	}
	return warning
}

// An exam is the check of one topic.
type exam struct {
	*Facts
	inventory *model.Inventory // of the whole fleet
	findings  []*shinglev1.Finding
}

func (e *exam) add(level shinglev1.Finding_Level, code shinglev1.Finding_Code, seen, advice string) {
	e.findings = append(e.findings, &shinglev1.Finding{Level: level, Code: code, Seen: strings.ToValidUTF8(seen, "?"), Advice: advice})
}

// addAny adds a finding about those in a tally, if there are any.
func (e *exam) addAny(t *model.Tally, level shinglev1.Finding_Level, code shinglev1.Finding_Code, what, advice string) {
	if t.GetCount() > 0 {
		e.add(level, code, what+": "+list(t), advice)
	}
}

// storeAnswered reports whether etcd did, and if not, says what is therefore unknown.
func (e *exam) storeAnswered(what string) bool {
	if e.StoreErr != nil {
		e.add(warning, shinglev1.Finding_NOT_CHECKED, what+" cannot be read without etcd", "See to etcd, and check again.")
	}
	return e.StoreErr == nil
}

func list(t *model.Tally) string {
	names := strings.Join(t.GetExamples(), ", ")
	if more := t.GetCount() - int64(len(t.GetExamples())); more > 0 {
		return fmt.Sprintf("%s and %d more", names, more)
	}
	return names
}

func date(t time.Time) string { return t.UTC().Format(time.RFC3339) }
