package membership_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestATicketKeyIsHandedOutBeforeItSealsAndKeptForOnePeriodAfter(t *testing.T) {
	f, start := storetest.New(t), time.Unix(1_800_000_000, 0)
	at := func(periods float64) [][]byte {
		t.Helper()
		keys, _, err := membership.TicketKeys(t.Context(), f.Store, start.Add(time.Duration(periods*float64(model.TicketKeyPeriod))))
		if err != nil {
			t.Fatal(err)
		}
		return keys
	}
	has := func(keys [][]byte, key []byte) bool {
		return slices.ContainsFunc(keys, func(k []byte) bool { return bytes.Equal(k, key) })
	}

	first := at(0)
	if !slices.EqualFunc(at(0.9), first, bytes.Equal) {
		t.Error("the keys have changed within their period")
	}
	for key, value := range f.Dump(t) {
		if strings.Contains(value, string(first[0])) {
			t.Errorf("%s has a key in the clear", key)
		}
	}
	second := at(1)
	if bytes.Equal(second[0], first[0]) || !has(first, second[0]) || !has(second, first[0]) {
		t.Error("Envoys on either side of a rotation cannot open each other's tickets")
	}
	third := at(2)
	if has(third, first[0]) {
		t.Error("a key outlives its tickets")
	}
	if late := at(5); slices.ContainsFunc(third, func(key []byte) bool { return has(late, key) }) {
		t.Error("a key outlives a long outage")
	}
}
