package fleet

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/membership"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }

func revision(n int64) model.Position { return model.Position{Epoch: 1, Revision: n} }

func envoy(instance string) model.Process {
	return model.Process{Kind: model.EnvoyProcess, ID: "edge", Instance: instance}
}

func wantMissing(t *testing.T, table *table, seconds int, want ...model.Process) {
	t.Helper()
	table.retire(at(seconds))
	var got []model.Process
	for _, m := range table.missing(at(seconds)) {
		got = append(got, m.Process)
	}
	if !slices.Equal(got, want) {
		t.Errorf("after %d s, %v are missing, want %v", seconds, got, want)
	}
}

func wantDue(t *testing.T, table *table, wantAdd, wantRemove []model.Process) {
	t.Helper()
	if add, remove := table.due(); !slices.Equal(add, wantAdd) || !slices.Equal(remove, wantRemove) {
		t.Errorf("it would add %v and remove %v, want %v and %v", add, remove, wantAdd, wantRemove)
	}
}

func TestAProcessIsMissingUntilItsTimeIsUp(t *testing.T) {
	table, e := newTable(time.Minute, start), envoy("1")
	table.see(e, "r", at(0))
	wantDue(t, table, []model.Process{e}, nil)
	wantMissing(t, table, 3)
	wantMissing(t, table, 4, e)
	table.see(e, "r", at(10))
	wantMissing(t, table, 11)
	wantMissing(t, table, 70, e)
	wantMissing(t, table, 71)
	wantDue(t, table, nil, []model.Process{e})
}

func TestAProcessThatIsLostIsMissingAtOnceUntilItIsSeen(t *testing.T) {
	table, e := newTable(time.Minute, start), envoy("1")
	table.see(e, "r", at(0))
	table.lose(e)
	wantMissing(t, table, 0, e)
	table.see(e, "r", at(1))
	wantMissing(t, table, 1)
}

func TestARestartTakesThePlaceOfAMissingProcessUnlessItsIDIsShared(t *testing.T) {
	table, crashed, restarted := newTable(time.Hour, start), envoy("1"), envoy("2")
	table.see(crashed, "r", at(0))
	table.see(restarted, "r", at(2))
	wantMissing(t, table, 4)

	cutOff, added := envoy("3"), envoy("4")
	table.see(cutOff, "r", at(5))
	table.see(restarted, "r", at(9))
	wantMissing(t, table, 10, cutOff)
	table.see(added, "r", at(10))
	wantMissing(t, table, 11, cutOff)
}

func TestAfterTheShardRestartsOnlyANewProcessTakesAPlace(t *testing.T) {
	old, running, restarted := envoy("1"), envoy("2"), envoy("3")
	table := newTable(time.Hour, start)
	table.see(running, "r", at(1))
	table.load([]model.Process{old, running}, revision(1), at(2))
	table.see(running, "r", at(4))
	wantMissing(t, table, 5, old)

	table = newTable(time.Hour, start)
	table.see(restarted, "r", at(1))
	table.load([]model.Process{old}, revision(1), at(2))
	table.see(restarted, "r", at(4))
	wantMissing(t, table, 5)
}

func TestAGoodbyeOutlastsLateReportsButNotANewStream(t *testing.T) {
	table, e := newTable(time.Hour, start), envoy("1")
	table.leave(e, at(0))
	table.see(e, "r", at(1))
	wantDue(t, table, nil, nil)
	table.load([]model.Process{e}, revision(1), at(2)) // as another shard has written it late
	wantDue(t, table, nil, []model.Process{e})
	table.arrive(e, "r", at(3))
	table.removed([]model.Process{e})
	wantMissing(t, table, 7, e)
}

func TestWhatAnotherShardRemovesIsDroppedUntilItIsSeenAgain(t *testing.T) {
	table, e := newTable(time.Hour, start), envoy("1")
	table.load([]model.Process{e}, revision(2), at(0))
	table.load(nil, revision(1), at(1)) // a read that was overtaken
	wantMissing(t, table, 10, e)
	table.load(nil, revision(3), at(11))
	wantMissing(t, table, 12)
	wantDue(t, table, nil, nil)
	table.see(e, "r", at(13))
	wantDue(t, table, []model.Process{e}, nil)
}

func TestTheTableIsBounded(t *testing.T) {
	table := newTable(time.Hour, start)
	for i := range membership.MaxProcesses + 1 {
		table.see(envoy(strconv.Itoa(i)), "r", start)
	}
	if add, _ := table.due(); len(add) != membership.MaxProcesses || !table.full() {
		t.Errorf("%d would be stored", len(add))
	}
}
