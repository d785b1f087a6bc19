package schedule

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// NearEnd returns when somebody should be told that c is running out. That is sooner for an
// upload, which nothing renews.
func NearEnd(c *model.Certificate) time.Time {
	if uploaded(c) {
		return lastStretch(c)
	}
	return expiring(c)
}
