package store_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// A backlog is writes of one caller's that all wait behind another, in the order in which they were added.
type backlog struct {
	t       *testing.T
	f       *storetest.Fixture
	release chan struct{}
	writers sync.WaitGroup
	results []*error
}

func newBacklog(t *testing.T) *backlog {
	t.Helper()
	b := &backlog{t: t, f: storetest.New(t), release: make(chan struct{})}
	b.f.AddTenant(t, "acme")
	began := make(chan struct{})
	b.writers.Go(func() {
		_ = b.f.UpdateFor(t.Context(), store.Caller{Name: "platform"}, func(*store.Tx) error {
			close(began)
			<-b.release
			return nil
		})
	})
	<-began
	return b
}

// add returns once the write waits for a group.
func (b *backlog) add(ctx context.Context, fn func(*store.Tx) error) {
	result, waiting := new(error), b.f.Waiting("platform")
	b.results = append(b.results, result)
	b.writers.Go(func() { *result = b.f.UpdateFor(ctx, store.Caller{Name: "platform", Grouped: true}, fn) })
	for b.f.Waiting("platform") == waiting {
		must(b.t, b.f.Check(b.t.Context())) // which takes about as long as what is awaited
	}
}

// finish returns the result of each write, and how many commits they took.
func (b *backlog) finish() (results []error, commits int64) {
	_, before, err := b.f.Head(b.t.Context())
	must(b.t, err)
	close(b.release)
	b.writers.Wait()
	_, after, err := b.f.Head(b.t.Context())
	must(b.t, err)
	for _, result := range b.results {
		results = append(results, *result)
	}
	return results, after - before
}

func (b *backlog) counted() (n int32) {
	must(b.t, b.f.View(b.t.Context(), func(tx *store.Tx) error {
		usage, err := usagedb.Get(tx, model.TenantKey("acme"))
		n = usage.GetDomains()
		return err
	}))
	return n
}

var errOverLimit = errors.New("over the limit")

// join makes a tenant, counts it against acme up to a limit, and records that.
func join(id, author string, limit int32, made **model.Tenant) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		tx.SetAuthor(author)
		tx.Record(&model.Event{Resources: []string{id}})
		usage, err := usagedb.Change(tx, model.TenantKey("acme"), func(u *model.Usage) { u.Domains++ })
		if err == nil && usage.GetDomains() > limit {
			return errOverLimit
		}
		*made = &model.Tenant{Id: id}
		return errors.Join(err, tenantdb.Put(tx, *made))
	}
}

func TestWaitingWritesShareCommitsAndCountExactly(t *testing.T) {
	const writes, limit = 100, 90
	b := newBacklog(t)
	made := make([]*model.Tenant, writes)
	for i := range writes {
		b.add(t.Context(), join(fmt.Sprint("t", i), "token", limit, &made[i]))
	}
	results, commits := b.finish()
	if commits != 2 || b.counted() != limit { // each has two keys of its own, and a commit has room for 124
		t.Errorf("%d were counted in %d commits", b.counted(), commits)
	}
	must(t, b.f.View(t.Context(), func(tx *store.Tx) error {
		page, err := eventlog.Read(tx, eventlog.Cursor{})
		must(t, err)
		if len(page.Events) != limit {
			t.Fatalf("the log has %d events", len(page.Events))
		}
		for i, result := range results {
			id := fmt.Sprint("t", i)
			stored, err := tenantdb.Get(tx, id)
			if i >= limit {
				if !errors.Is(result, errOverLimit) || !errors.Is(err, store.ErrNotFound) {
					t.Errorf("%s is over the limit: got %v, and on reading %v", id, result, err)
				}
				continue
			}
			must(t, errors.Join(result, err))
			if got, want := made[i].GetMeta().Position(), stored.GetMeta().Position(); got != want {
				t.Errorf("%s was told the position %v, and has %v", id, got, want)
			}
			if e := page.Events[i]; e.GetResources()[0] != id || i > 0 && e.Cursor.Compare(page.Events[i-1].Cursor) <= 0 {
				t.Errorf("event %d is %v, at %v", i, e, e.Cursor)
			}
		}
		return nil
	}))
}

func TestWritesThatMustNotShareACommitDoNot(t *testing.T) {
	rename := func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		if err != nil {
			return err
		}
		tenant.DisplayName += "+"
		return tenantdb.Put(tx, tenant)
	}
	// later does nothing odd until another write has counted, so its draft gives no warning.
	later := func(odd func(*store.Tx) error) func(*store.Tx) error {
		return func(tx *store.Tx) error {
			usage, err := usagedb.Change(tx, model.TenantKey("acme"), func(u *model.Usage) { u.Domains++ })
			if err != nil || usage.GetDomains() == 1 {
				return err
			}
			return odd(tx)
		}
	}
	first := join("first", "", 9, new(*model.Tenant))
	for what, writes := range map[string][2]func(*store.Tx) error{
		"one record":  {rename, rename},
		"two authors": {first, join("second", "other", 9, new(*model.Tenant))},
		"a read of the other's record": {first, later(func(tx *store.Tx) error {
			_, err := tenantdb.Get(tx, "first")
			return err
		})},
		"a range": {first, later(func(tx *store.Tx) error {
			resp, err := tx.Range(schema.Serving(model.TenantKey("first")))
			if err == nil && len(resp.Kvs) == 0 {
				return errors.New("the range lacks what has been counted")
			}
			return err
		})},
	} {
		t.Run(what, func(t *testing.T) {
			b := newBacklog(t)
			b.add(t.Context(), writes[0])
			b.add(t.Context(), writes[1])
			if results, commits := b.finish(); commits != 2 || errors.Join(results...) != nil {
				t.Errorf("got %v in %d commits", results, commits)
			}
		})
	}
}

func TestAGroupStartsAfreshAfterAnotherProcessHasWritten(t *testing.T) {
	b := newBacklog(t)
	other, runs := b.f.Replica(), 0
	b.add(t.Context(), func(tx *store.Tx) error {
		runs++
		if runs == 2 { // which is in the group
			must(t, other.Update(t.Context(), join("elsewhere", "", 9, new(*model.Tenant))))
		}
		return join("first", "", 2, new(*model.Tenant))(tx)
	})
	b.add(t.Context(), join("second", "", 2, new(*model.Tenant)))
	if results, _ := b.finish(); !slices.Equal(results, []error{nil, errOverLimit}) || b.counted() != 2 {
		t.Errorf("got %v, and %d are counted", results, b.counted())
	}
}

func TestACallerThatLeavesFailsNoOtherMemberOfItsGroup(t *testing.T) {
	b := newBacklog(t)
	leads, cancel := context.WithCancel(t.Context())
	defer cancel()
	runs := 0
	b.add(leads, join("leader", "", 9, new(*model.Tenant)))
	b.add(t.Context(), func(tx *store.Tx) error {
		runs++
		if runs == 2 {
			cancel()
		}
		return join("stays", "", 9, new(*model.Tenant))(tx)
	})
	b.add(leads, join("leaves", "", 9, new(*model.Tenant)))
	if results, _ := b.finish(); results[0] != nil || results[1] != nil || results[2] == nil || b.counted() != 2 {
		t.Errorf("got %v, and %d are counted", results, b.counted())
	}
}
