package schedule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A Rate is a token bucket that holds N and fills in Per. The zero Rate has no limit.
type Rate struct {
	N   int
	Per time.Duration
}

// interval returns the time for one token. It is a little over the CA's, which counts a
// moment later than we do, and by another clock.
func (r Rate) interval() time.Duration {
	if r.N == 0 {
		return 0
	}
	return (r.Per/time.Duration(r.N)/50*51 + time.Millisecond).Truncate(time.Millisecond)
}

// when returns the time by which a will have given n tokens.
func (r Rate) when(now time.Time, a *model.Allowance, n int) time.Time {
	full := now.UnixMilli()
	if r.N > 0 { // else what was drawn under an earlier limit is of no account
		full = max(a.GetFullUnixMilli(), full)
	}
	return time.UnixMilli(max(full+int64(n-r.N)*r.interval().Milliseconds(), a.GetHeldUnixMilli()))
}

// allows returns how many tokens a will have given by some time, if they are taken as they come.
// r has a limit.
func (r Rate) allows(now, by time.Time, a *model.Allowance) int {
	if by.UnixMilli() < a.GetHeldUnixMilli() {
		return 0
	}
	gap := r.interval().Milliseconds()
	empty := max(a.GetFullUnixMilli(), now.UnixMilli()) - int64(r.N)*gap
	return int(max(by.UnixMilli()-empty, 0) / gap)
}

func (r Rate) take(now time.Time, a *model.Allowance) {
	if r.N > 0 {
		a.FullUnixMilli = max(a.GetFullUnixMilli(), now.UnixMilli()) + r.interval().Milliseconds()
	}
}

// refund gives back a token that was taken at some time, less what has come back since.
func (r Rate) refund(now, taken time.Time, a *model.Allowance) {
	if !a.Lapsed(now) {
		a.FullUnixMilli -= max(r.interval()-now.Sub(taken), 0).Milliseconds()
	}
}

// exhaust leaves a with one token, at until: the CA knows better than we do.
func (r Rate) exhaust(until time.Time, a *model.Allowance) {
	a.FullUnixMilli = max(a.GetFullUnixMilli(), until.UnixMilli()+int64(r.N-1)*r.interval().Milliseconds())
}

// Limits are a CA's. As text they are "orders=300/3h,failures=unlimited,renewals=exempt".
type Limits struct {
	Orders       Rate // for an account
	Certificates Rate // for a registered domain
	Duplicates   Rate // certificates for one name
	Failures     Rate // of validation, for one name
	// CountRenewals is set if renewals are held to all of these. Otherwise they are free
	// of the first two, and within the CA's suggested window, of the third.
	CountRenewals bool
}

// OrdersLeft returns how many new orders l allows now, or false if it allows any number.
func (l *Limits) OrdersLeft(now time.Time, b Buckets) (int, bool) {
	if l.Orders.N == 0 {
		return 0, false
	}
	return l.Orders.allows(now, now, b[orders]), true
}

// DefaultLimits returns those of Let's Encrypt.
func DefaultLimits() Limits {
	return Limits{Orders: Rate{300, 3 * time.Hour}, Certificates: Rate{50, 7 * day}, Duplicates: Rate{5, 7 * day}, Failures: Rate{5, time.Hour}}
}

var rateNames = [...]string{"orders", "certificates", "duplicates", "failures"}

// IsLimit reports whether [Limits.Set] knows a name.
func IsLimit(name string) bool { return name == "renewals" || slices.Contains(rateNames[:], name) }

func (l *Limits) rates() [len(rateNames)]*Rate {
	return [...]*Rate{&l.Orders, &l.Certificates, &l.Duplicates, &l.Failures}
}

// String returns the form that [Limits.Set] reads.
func (l *Limits) String() string {
	var text strings.Builder
	for i, r := range l.rates() {
		if r.N == 0 {
			fmt.Fprintf(&text, "%s=unlimited,", rateNames[i])
		} else {
			fmt.Fprintf(&text, "%s=%d/%s,", rateNames[i], r.N, strings.Replace(r.Per.String(), "h0m0s", "h", 1))
		}
	}
	if l.CountRenewals {
		return text.String() + "renewals=counted"
	}
	return text.String() + "renewals=exempt"
}

// Set changes the limits that text names.
func (l *Limits) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		if name == "renewals" {
			l.CountRenewals = value == "counted"
			if !l.CountRenewals && value != "exempt" {
				return fmt.Errorf("renewals is %q; want exempt or counted", value)
			}
			continue
		}
		i := slices.Index(rateNames[:], name)
		if i < 0 {
			return fmt.Errorf("there is no limit %q; want %s or renewals", name, strings.Join(rateNames[:], ", "))
		}
		rate, ok := parseRate(value)
		if !ok {
			return fmt.Errorf("%s is %q; want unlimited, or a number above 0 and a time from 1s to 8760h, such as 300/3h", name, value)
		}
		*l.rates()[i] = rate
	}
	return nil
}

func parseRate(text string) (Rate, bool) {
	if text == "unlimited" {
		return Rate{}, true
	}
	count, period, _ := strings.Cut(text, "/")
	n, err := strconv.ParseInt(count, 10, 32)
	per, _ := time.ParseDuration(period)
	return Rate{int(n), per}, err == nil && n > 0 && per >= time.Second && per <= 365*day
}
