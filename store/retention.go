package store

import "time"

// Retention bounds what is kept of the past.
type Retention struct {
	// DeletedFor is how long a deleted domain can be restored. If 0, none is kept.
	DeletedFor time.Duration
	// DeletedPerTenant is how many of its own latest deletions a tenant keeps, and again of the
	// platform's, or as many as it had domains if that is more. Older ones stay only if they
	// have an uploaded key.
	DeletedPerTenant int32
	// EventBytes is the size above which [eventlog.Trim] deletes events older than EventsFor.
	EventBytes int64
	EventsFor  time.Duration
}

// DefaultRetention is that of a deployment which has set none.
var DefaultRetention = Retention{DeletedFor: 7 * 24 * time.Hour, DeletedPerTenant: 1000, EventBytes: 128 << 20, EventsFor: 30 * 24 * time.Hour}
