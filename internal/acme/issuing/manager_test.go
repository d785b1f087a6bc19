package issuing_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// sweep runs a manager for one whole sweep, which takes partitions in order.
func (r *rig) sweep(t *testing.T) {
	t.Helper()
	last := storetest.NameIn(model.Partitions-1, "last.test")
	r.Put(t, storetest.Domain("acme", last))
	stop := r.manage(t)
	r.awaitIssued(last)
	stop()
	r.Delete(t, "acme", last)
}

// These share a shard, as loading one is most of what a test costs.
func TestIssuing(t *testing.T) {
	t.Parallel()
	r := newRig(t)

	t.Run("only for verified names that can borrow nothing", func(t *testing.T) {
		shared, claim := storetest.Domain("acme", "*.shared.test"), storetest.Domain("acme", "pending.test")
		shared.Shared, claim.Proof = true, 0
		want := map[*model.Domain]bool{
			shared:                                     true,
			claim:                                      false,
			storetest.Domain("acme", "plain.test"):     true,
			storetest.Domain("acme", "*.own.test"):     true,
			storetest.Domain("acme", "a.own.test"):     false,
			storetest.Domain("acme", "a.b.own.test"):   true,
			storetest.Domain("other", "b.own.test"):    true,
			storetest.Domain("other", "a.shared.test"): false,
		}
		for d := range want {
			r.Put(t, d)
		}
		r.sweep(t)
		for d, issued := range want {
			name := d.GetHostname()
			if asked, has := r.attempts(name) > 0, r.Serving(t, name).GetCertificate() != nil; asked != issued || has != issued {
				t.Errorf("%s: asked for is %v and stored is %v, want %v", name, asked, has, issued)
			}
		}
	})

	t.Run("for a borrower when its wildcard goes", func(t *testing.T) {
		r.Upload(t, storetest.Domain("acme", "*.going.test"), storetest.Bundle(t, "*.going.test"))
		borrower, last := storetest.NameIn(0, "going.test"), storetest.NameIn(model.Partitions-1, "stays.test")
		r.Put(t, storetest.Domain("acme", borrower))
		r.Put(t, storetest.Domain("acme", last))
		r.manage(t)
		r.awaitIssued(last)
		r.Delete(t, "acme", "*.going.test")
		r.awaitIssued(borrower)
	})

	t.Run("never over an upload made meanwhile", func(t *testing.T) {
		upload := storetest.Bundle(t, "raced.test")
		r.meddle = func(name string, _ int, _ *certs.Bundle) error {
			if name == "raced.test" {
				r.Upload(t, r.Serving(t, name), upload)
			}
			return nil
		}
		r.Put(t, storetest.Domain("acme", "raced.test"))
		r.sweep(t)
		if !bytes.Equal(r.Serving(t, "raced.test").GetCertificate().GetLeaf(), upload.Leaf) {
			t.Error("the upload was replaced")
		}
	})

	t.Run("once for edits that wait together", func(t *testing.T) {
		// The sweep has passed the edited name, and is held up by the slow one.
		edited, slow := storetest.NameIn(0, "edited.test"), storetest.NameIn(1, "slow.test")
		d := storetest.Domain("acme", edited)
		r.meddle = func(name string, _ int, _ *certs.Bundle) error {
			if name == slow && d.GetMeta() == nil {
				r.Put(t, d)
				must(t, r.shard.Await(t.Context(), r.Put(t, d)))
			}
			return nil
		}
		r.Put(t, storetest.Domain("acme", slow))
		r.manage(t)
		r.awaitIssued(edited)
		if got := r.attempts(edited); got != 1 {
			t.Errorf("asked %d times", got)
		}
	})

	t.Run("again with a third of the life left, but not for an upload", func(t *testing.T) {
		r.meddle = nil
		r.Put(t, storetest.Domain("acme", "renewed.test"))
		r.Upload(t, storetest.Domain("acme", "uploaded.test"), storetest.Bundle(t, "uploaded.test"))
		start := r.now
		for _, step := range []struct {
			age      time.Duration
			attempts int
		}{{0, 1}, {life*2/3 - time.Hour, 1}, {life*2/3 + time.Hour, 2}} {
			r.now = start.Add(step.age)
			r.sweep(t)
			if got := r.attempts("renewed.test"); got != step.attempts {
				t.Errorf("at age %v: asked %d times, want %d", step.age, got, step.attempts)
			}
		}
		r.awaitIssued("renewed.test")
		if r.attempts("uploaded.test") > 0 {
			t.Error("an upload that had expired was renewed")
		}
	})
}

func TestFailureHoldsUpNoOtherNameAndIsRetried(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	refused, spoilt := storetest.NameIn(0, "refused.test"), storetest.NameIn(0, "spoilt.test")
	beside, later := storetest.NameIn(0, "beside.test"), storetest.NameIn(model.Partitions-1, "later.test")
	r.meddle = func(name string, attempt int, b *certs.Bundle) error {
		switch {
		case name == refused && attempt == 1:
			return errors.New("rate limited")
		case name == spoilt:
			b.Leaf = []byte("not a certificate")
		}
		return nil
	}
	for _, name := range []string{refused, spoilt, beside, later} {
		r.Put(t, storetest.Domain("acme", name))
	}
	r.manage(t)
	r.awaitIssued(beside)
	r.awaitIssued(later)
	r.awaitIssued(refused)
	if c := r.Serving(t, spoilt).GetCertificate(); c != nil {
		t.Errorf("stored %v", c)
	}
}
