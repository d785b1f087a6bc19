package timeutil_test

import (
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

func TestBothWays(t *testing.T) {
	for text, d := range map[string]time.Duration{
		"0s": 0, "250ms": time.Second / 4, "1.5s": 1500 * time.Millisecond, "30s": 30 * time.Second, "10m": 10 * time.Minute,
		"1m30s": 90 * time.Second, "1h": time.Hour, "1h30m": 90 * time.Minute, "36h": 36 * time.Hour, "365d": 8760 * time.Hour, "-24h": -24 * time.Hour,
	} {
		if got, ok := timeutil.ParseDuration(text); got != d || !ok || timeutil.FormatDuration(d) != text {
			t.Errorf("%s is read as %v, %v, and %v is written as %s", text, got, ok, d, timeutil.FormatDuration(d))
		}
	}
	if got, ok := timeutil.ParseDuration("1d12h"); got != 36*time.Hour || !ok {
		t.Errorf("1d12h is read as %v, %v", got, ok)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "30", "d", "1.5d", "1d2", "1d-1h", "1y", "106752d", "106751d24h", "99999999999999999999d"} {
		if got, ok := timeutil.ParseDuration(text); ok {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}
