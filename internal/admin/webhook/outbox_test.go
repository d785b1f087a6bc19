package webhook

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "1000") != nil || flag.Set("rapid.nofailfile", "true") != nil {
		os.Exit(2)
	}
	m.Run()
}

var epoch = time.Unix(1e9, 0)

// event returns one whose time, in seconds, is its number.
func event(n int, tenant string) eventlog.Event {
	return eventlog.Event{Event: &model.Event{Resources: []string{"tenants/" + tenant}}, UnixMilli: int64(n) * 1000}
}

func all(Message) bool { return true }

// drive answers every attempt alike until a time, and returns how many there were.
func drive(o *outbox, from, until time.Time, r Result) (attempts int) {
	for now := from; !now.IsZero() && now.Before(until); {
		batch, next := o.take(now)
		for _, l := range batch {
			o.settle(now, l, r)
		}
		if attempts += len(batch); len(batch) == 0 {
			now = next
		}
	}
	return attempts
}

func TestOnlyARefusalIsEverGivenUp(t *testing.T) {
	for v, left := range map[verdict]int{refused: 0, down: 1, unsent: 1} {
		o := &outbox{capacity: capacity{10, 2}}
		o.add(event(1, "acme"), all)
		if drive(o, epoch, epoch.Add(patience-time.Minute), Result{verdict: v}); len(o.letters) != 1 {
			t.Errorf("verdict %d: the message is gone within three days", v)
		}
		if drive(o, epoch.Add(patience), epoch.Add(30*24*time.Hour), Result{verdict: v}); len(o.letters) != left {
			t.Errorf("verdict %d: after a month %d messages are left, want %d", v, len(o.letters), left)
		}
	}
}

func TestAReceiverThatIsDownGetsOnlyProbesAndThenEverything(t *testing.T) {
	o := &outbox{capacity: capacity{1000, 64}}
	for i := range 1000 {
		o.add(event(i, fmt.Sprint("t", i)), all)
	}
	back := epoch.Add(24 * time.Hour)
	if n, most := drive(o, epoch, back, Result{verdict: down}), 64+10+int(24*time.Hour/maxProbeWait); n > most {
		t.Errorf("it had %d attempts in a day, want at most %d", n, most)
	}
	if n := drive(o, back, back.Add(maxProbeWait+time.Second), Result{verdict: accepted}); n != 1000 {
		t.Errorf("it had %d messages within a probe's wait of coming back", n)
	}
}

func TestRetryAfterHoldsUpEveryMessageForAtMostAnHour(t *testing.T) {
	for asked, want := range map[string]time.Duration{"120": 2 * time.Minute, "999999": time.Hour, "soon": 0} {
		o := &outbox{capacity: capacity{10, 1}}
		o.add(event(1, "a"), all)
		o.add(event(2, "b"), all)
		batch, _ := o.take(epoch)
		o.settle(epoch, batch[0], Result{verdict: down, retryAfter: retryAfter(asked)})
		if batch, next := o.take(epoch); want == 0 && len(batch) != 1 || want > 0 && (len(batch) > 0 || next.Sub(epoch) != want) {
			t.Errorf("Retry-After: %s: %d are sent, and the next at %v", asked, len(batch), next)
		}
	}
}

func TestEachResourcesMessagesFirstArriveInOrderWhateverFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tenants := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 30).Draw(t, "log")
		o, now := &outbox{capacity: capacity{6, 2}}, epoch
		stored, added, storedAdded := new(model.WebhookProgress), 0, 0
		var flying []*letter
		var arrived []int
		step := func(v verdict, which int) {
			for ; added < len(tenants) && !o.full(); added++ {
				o.add(event(added, tenants[added]), all)
			}
			batch, next := o.take(now)
			if flying = append(flying, batch...); len(flying) > 2 {
				t.Fatalf("%d are being sent", len(flying))
			} else if len(flying) == 0 {
				now = slices.MaxFunc([]time.Time{now, next}, time.Time.Compare)
				return
			}
			l := flying[which%len(flying)]
			flying = slices.DeleteFunc(flying, func(other *letter) bool { return other == l })
			if n := int(l.UnixMilli / 1000); v == accepted && !slices.Contains(arrived, n) {
				for earlier := range n {
					if tenants[earlier] == tenants[n] && !slices.Contains(arrived, earlier) {
						t.Fatalf("%d has arrived before %d", n, earlier)
					}
				}
				arrived = append(arrived, n)
			}
			o.settle(now, l, Result{verdict: v})
		}
		for _, action := range rapid.SliceOfN(rapid.IntRange(0, 9), 0, 60).Draw(t, "actions") {
			switch action {
			case 8:
				o.store(stored)
				storedAdded = added
			case 9: // the shard dies
				o, added, flying = restoreOutbox(o.capacity, stored), storedAdded, nil
			default:
				step([]verdict{accepted, accepted, refused, down}[action/2], action)
			}
		}
		for range 4 * len(tenants) {
			step(accepted, 0)
		}
		if len(arrived) != len(tenants) {
			t.Fatalf("of %d messages, these have arrived: %v", len(tenants), arrived)
		}
	})
}

func TestEveryActionCanBeAskedFor(t *testing.T) {
	for number, name := range pb.Event_Action_name {
		listed := false
		for _, ofKind := range actions {
			listed = listed || slices.Contains(ofKind, pb.Event_Action(number))
		}
		if listed == (number == 0) {
			t.Errorf("%s: listed is %v", name, listed)
		}
	}
	for name, want := range map[string]string{
		"tenants/a": "tenant", "tenants/a/domains/sites": "domain", "tenants/domains/sites/web": "site", "tokens/1": "token", "issuing": "issuing", "deployment": "deployment",
	} {
		if got := (Message{Event: eventlog.Event{Event: &model.Event{Resources: []string{name}}}}).Kind(); got != want {
			t.Errorf("%s is a %s, want a %s", name, got, want)
		}
	}
}
