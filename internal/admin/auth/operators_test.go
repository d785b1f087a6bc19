package auth

import (
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

func TestOperatorIsRememberedBrieflyAndNotPastExpiry(t *testing.T) {
	var r RecentOperators
	now := time.Unix(1e9, 0)
	r.Remember("lasting", &model.Token{Id: "1"}, now)
	r.Remember("expiring", &model.Token{Id: "2", ExpireUnixMilli: now.Add(time.Minute).UnixMilli()}, now)
	for _, c := range []struct {
		secret string
		after  time.Duration
		want   string
	}{
		{"lasting", 299 * time.Second, "1"},
		{"lasting", 5 * time.Minute, ""},
		{"expiring", 59 * time.Second, "2"},
		{"expiring", time.Minute, ""},
		{"unknown", 0, ""},
	} {
		if got := r.Recall(c.secret, now.Add(c.after)).GetId(); got != c.want {
			t.Errorf("%s after %v: got token %q, want %q", c.secret, c.after, got, c.want)
		}
	}
}
