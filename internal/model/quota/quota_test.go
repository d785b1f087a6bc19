package quota_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/quota"
)

func TestLaterLayersWin(t *testing.T) {
	deployment, tenant := new(shinglev1.Quota), new(shinglev1.Quota)
	for q, text := range map[*shinglev1.Quota]string{
		deployment: "domains=unlimited, sites=5,routes=7",
		tenant:     "sites=0,routes=1,routes=default,writes-per-minute=2,calls_per_minute=3,write-bytes-per-minute=1.5KiB",
	} {
		if _, err := quota.Parse(text, q); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, l := range quota.Limits() {
		n, _ := l.In(quota.Effective(deployment, nil, tenant))
		got = append(got, l.Format(n))
	}
	if got, want := strings.Join(got, " "), "unlimited 0 7 200 32MiB 2 3 1536 8MiB"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestParseSaysWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "the limits are domains, sites, routes, origins, rule-bytes, writes-per-minute, calls-per-minute",
		"hosts=1":             "the limits are",
		"domains":             "give domains=N",
		"domains=-1":          "from 0",
		"domains=3000000000":  "from 0",
		"writes-per-minute=0": "from 1",

		"event-bytes-per-day=2GiB": "a size below 2GiB",
		"event-bytes-per-day=0":    "a size below 2GiB",
	} {
		q := new(shinglev1.Quota)
		if _, err := quota.Parse(text, q); err == nil || !strings.Contains(err.Error(), want) || proto.Size(q) > 0 {
			t.Errorf("%q: got %v and %v, want an error with %q", text, q, err, want)
		}
	}
}

func TestPaceAllowsABurstAndThenTheRate(t *testing.T) {
	for _, rate := range []int32{1, 7, 600} {
		var pace quota.Pace
		now, taken := time.Unix(1e9, 0), int32(0)
		for end := now.Add(3 * time.Minute); !now.After(end); {
			next, wait := pace.Take(now, rate)
			if wait == 0 {
				taken++
			} else if _, early := pace.Take(now.Add(wait-1), rate); early != 1 {
				t.Fatalf("rate %d: a nanosecond before the end of a wait, %v of it is left", rate, early)
			}
			pace, now = next, now.Add(wait)
		}
		if taken != 4*rate {
			t.Errorf("rate %d: took %d in three minutes, want %d", rate, taken, 4*rate)
		}
	}
}

func TestAClockFarAheadLocksNobodyOut(t *testing.T) {
	now := time.Unix(1e9, 0)
	pace, _ := quota.Pace(0).Take(now.Add(time.Hour), 1)
	if _, wait := pace.Take(now, 1); wait != 0 {
		t.Errorf("the wait is %v", wait)
	}
}

func TestARateOfBytesHoldsWhateverTheSizeOfEachUse(t *testing.T) {
	rate := quota.Rate{Amount: 1000, Period: 24 * time.Hour}
	for _, size := range []int{1, 300, 1000} {
		var pace quota.Pace
		now, used := time.Unix(1e9, 0), 0
		for end := now.Add(3 * rate.Period); now.Before(end); now = now.Add(rate.Wait(pace, now)) {
			pace, used = rate.Charge(pace, now, size), used+size
		}
		if used < 4000 || used > 4000+size {
			t.Errorf("used %d in three days, %d at a time, want 4000 and at most one overdraft", used, size)
		}
	}
}
