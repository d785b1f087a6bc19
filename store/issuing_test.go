package store_test

import (
	"crypto/ecdsa"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestOnlyLapsedAllowancesAreDropped(t *testing.T) {
	f := storetest.New(t)
	later := time.Now().Add(time.Hour).UnixMilli()
	allowances := []*model.Allowance{{FullUnixMilli: 1}, {FullUnixMilli: later}, {HeldUnixMilli: later}, {LineUnixMilli: later}}
	var ids, kept []string
	for i := range allowances {
		ids = append(ids, storetest.NameIn(7, fmt.Sprintf("n%d.test", i)))
	}
	f.Write(t, func(tx *store.Tx) error {
		return issuingdb.EditAllowances(tx, ids, func(all []*model.Allowance) { copy(all, allowances) })
	})
	f.Write(t, func(tx *store.Tx) error { return issuingdb.DropLapsedAllowances(tx, 7) })
	for key := range maps.Keys(f.Dump(t)) {
		if id, ok := strings.CutPrefix(key, "allowance/007/"); ok {
			kept = append(kept, id)
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(ids[1:])), slices.Sorted(slices.Values(kept))); diff != "" {
		t.Errorf("allowances (-want +got):\n%s", diff)
	}
}

func TestQueueSummaryTakesThePlaceOfOneForTheSamePartitions(t *testing.T) {
	f := storetest.New(t)
	for _, o := range []*model.QueueSummary{{Shard: "gone", Partitions: []byte{0b011}}, {Shard: "apart", Partitions: []byte{0b100}}, {Shard: "heir", Partitions: []byte{0b001}}} {
		f.Write(t, func(tx *store.Tx) error { return issuingdb.PutQueueSummary(tx, o) })
	}
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		fleet, err := issuingdb.Fleet(tx)
		if len(fleet.QueueSummaries) != 2 || fleet.QueueSummary(0).GetShard() != "heir" || fleet.QueueSummary(2).GetShard() != "apart" {
			t.Errorf("the outlooks are %v", fleet.QueueSummaries)
		}
		return err
	}))
}

func TestRecordsOfIssuingAreStillRead(t *testing.T) {
	f := sample(t, "format1-issuing.json")
	d := f.Serving(t, shop)
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		fleet, err := issuingdb.Fleet(tx)
		must(t, err)
		account := fleet.Current("https://ca.example/directory")
		if c := d.GetCertificate(); c.GetSource() != shinglev1.Certificate_ACME || c.GetAccount() != account.GetId() || c.GetRenewUnix() != 7 || !d.GetHandOver() {
			t.Errorf("the domain is %v", d)
		}
		if !fleet.Control.GetPaused() || account.GetUrl() != "https://ca.example/account" || fleet.QueueSummary(0).GetCounts().GetWaiting() != 3 || !slices.Equal(fleet.RetryNow, []string{shop}) {
			t.Errorf("the fleet has %v", fleet)
		}
		order, err := issuingdb.Order(tx, shop)
		must(t, err)
		orderKey, err := f.Keyring().OrderKey(order)
		must(t, err)
		accountKey, err := f.Keyring().AccountKey(account)
		must(t, err)
		if !order.For(d) || order.GetAttempt().GetUrl() != "https://ca.example/order" || !orderKey.(*ecdsa.PrivateKey).Equal(accountKey) {
			t.Errorf("the order is %v", order)
		}
		return issuingdb.EditAllowances(tx, []string{"reissues"}, func(all []*model.Allowance) {
			if all[0].GetFullUnixMilli() != 9 {
				t.Errorf("the allowance is %v", all[0])
			}
		})
	}))
}
