package store_test

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

// onPending calls fn on the sample's pending claim, in a write, and reports whether it wrote.
func onPending(t *testing.T, s *store.Store, fn func(*store.Tx, *model.Domain) error) (changed bool) {
	t.Helper()
	must(t, s.Update(t.Context(), func(tx *store.Tx) error {
		d, err := domaindb.Get(tx, "acme", hostname.MustParse("pending.example.com"))
		if err == nil {
			err = fn(tx, d)
		}
		changed = tx.Changed()
		return err
	}))
	return changed
}

func TestStatusChecksAndEdgesAreStillRead(t *testing.T) {
	onPending(t, sample(t, "format1-status.json").Store, func(tx *store.Tx, d *model.Domain) error {
		status, statusErr := domaindb.Status(tx, d)
		check, checkErr := domaindb.Check(tx, "acme", d.GetHostname())
		edges, edgesErr := domaindb.Edges(tx)
		must(t, errors.Join(statusErr, checkErr, edgesErr))
		if p := status.GetChecker()[0]; p.GetCode() != shinglev1.Problem_PROOF_WRONG || p.GetSeen()[0].GetValue() != "other" ||
			status.GetIssuer().GetCode() != shinglev1.Problem_CA_REFUSED {
			t.Errorf("the status is %v", status)
		}
		if check.GetHostname() != d.GetHostname() || check.GetTenant() != "acme" || check.GetStartUnixMilli() == 0 {
			t.Errorf("the check is %v", check)
		}
		if !proto.Equal(edges.GetEdges()[d.GetEdge()], &model.Edge{Addresses: []string{"192.0.2.1"}, CnameTarget: "edge.example.net"}) {
			t.Errorf("the domain has edge %d of %v", d.GetEdge(), edges)
		}
		return nil
	})
}

func TestEachPartOfAStatusIsWrittenOnlyWhenItChanges(t *testing.T) {
	f := sample(t, "format1-status.json")
	status := func() (s *model.Status) {
		onPending(t, f.Store, func(tx *store.Tx, d *model.Domain) (err error) { s, err = domaindb.Status(tx, d); return err })
		return s
	}
	set := func(p *shinglev1.Problem) bool {
		return onPending(t, f.Store, func(tx *store.Tx, d *model.Domain) error { return domaindb.SetIssuerProblem(tx, d, p) })
	}
	before := status()
	reworded := &shinglev1.Problem{Code: shinglev1.Problem_CA_REFUSED, Message: strings.Repeat("x", 5000)}
	if !set(reworded) || set(reworded) {
		t.Error("a new message should be written once")
	}
	if p := status().GetIssuer(); !proto.Equal(p.GetStartTime(), before.GetIssuer().GetStartTime()) || len(p.GetMessage()) != 1024 {
		t.Errorf("the problem is {%v}", p)
	}
	before.Issuer = nil
	if !set(nil) || set(nil) || !proto.Equal(status(), before) {
		t.Errorf("after the issuer's part is cleared, the status is %v", status())
	}

	onPending(t, f.Store, domaindb.Delete)
	for key := range f.Dump(t) {
		if strings.Contains(key, "pending.example.com") {
			t.Errorf("%s is left", key)
		}
	}
}
