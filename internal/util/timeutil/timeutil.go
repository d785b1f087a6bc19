// Package timeutil reads and writes lengths of time as people do: "30s", "1h30m", "365d".
// It also has min and max for moments, which package time lacks.
package timeutil

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var days = regexp.MustCompile(`^(\d+)d(\d.*)?$`)

// ParseDuration is [time.ParseDuration] with whole days as well.
func ParseDuration(text string) (_ time.Duration, ok bool) {
	parts := days.FindStringSubmatch(text)
	if parts == nil {
		d, err := time.ParseDuration(text)
		return d, err == nil
	}
	n, err := strconv.ParseInt(parts[1], 10, 64)
	rest, restErr := time.ParseDuration("0s" + parts[2])
	return time.Duration(n)*day + rest, err == nil && restErr == nil && n <= int64((math.MaxInt64-rest)/day)
}

// FormatDuration returns text that [ParseDuration] reads as d, with no units at its end that are zero.
func FormatDuration(d time.Duration) string {
	text := d.String()
	switch {
	case d == 0:
	case d > 0 && d%day == 0:
		return strconv.FormatInt(int64(d/day), 10) + "d"
	case d%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(text, "0s")
	}
	return text
}

// Earlier returns whichever of a and b comes first.
func Earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// Later returns whichever of a and b comes last.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
