// Package quota has the arithmetic and the spelling of tenants' limits.
package quota

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Unlimited is the value of a limit that has been lifted.
const Unlimited = -1

// Defaults returns the limits of a deployment that has set none.
func Defaults() *shinglev1.Quota {
	return &shinglev1.Quota{
		Domains:         proto.Int32(10_000),
		Sites:           proto.Int32(100),
		Routes:          proto.Int32(2_000),
		Origins:         proto.Int32(200),
		RuleBytes:       proto.Int32(32 << 20),
		WritesPerMinute: proto.Int32(600),
		CallsPerMinute:  proto.Int32(6_000),

		WriteBytesPerMinute: proto.Int32(4 << 20),
		EventBytesPerDay:    proto.Int32(8 << 20),
	}
}

// Effective returns every limit, from the last of layers that sets it or else from
// [Defaults]. A layer may be nil.
func Effective(layers ...*shinglev1.Quota) *shinglev1.Quota {
	q := Defaults()
	for _, layer := range layers {
		proto.Merge(q, layer)
	}
	return q
}

// A Limit is one field of a Quota.
type Limit struct{ field protoreflect.FieldDescriptor }

// Limits returns them all, in order.
func Limits() (limits []Limit) {
	fields := new(shinglev1.Quota).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		limits = append(limits, Limit{fields.Get(i)})
	}
	return limits
}

// Field returns the limit's name in the API.
func (l Limit) Field() string { return string(l.field.Name()) }

// String returns its name in a flag.
func (l Limit) String() string { return strings.ReplaceAll(l.Field(), "_", "-") }

// In returns the limit's value in q, if q sets it.
func (l Limit) In(q *shinglev1.Quota) (n int32, ok bool) {
	m := q.ProtoReflect()
	return int32(m.Get(l.field).Int()), m.Has(l.field)
}

// Least returns the lowest value that the limit can have, besides [Unlimited]. A rate
// of nothing would have no time to retry at.
func (l Limit) Least() int32 {
	if strings.Contains(l.Field(), "_per_") {
		return 1
	}
	return 0
}

// inBytes reports whether the limit is a size, which may be written with a unit.
func (l Limit) inBytes() bool { return strings.Contains(l.Field(), "_bytes") }

// Format returns a value of the limit as [Parse] takes it.
func (l Limit) Format(n int32) string {
	switch {
	case n == Unlimited:
		return "unlimited"
	case l.inBytes() && n > 0 && n%(1<<20) == 0:
		return fmt.Sprintf("%dMiB", n>>20)
	}
	return strconv.Itoa(int(n))
}

// parse reads a number, and reports whether the limit can have that value.
func (l Limit) parse(text string) (int32, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	if l.inBytes() {
		n, err = humanize.ParseBytes(text)
	}
	return int32(n), err == nil && n <= math.MaxInt32 && int32(n) >= l.Least()
}

// Parse applies text such as "domains=500,sites=unlimited,routes=default" to q, where
// "default" clears a limit. It returns the limits that text names.
func Parse(text string, q *shinglev1.Quota) (named []Limit, err error) {
	for part := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
		l, err := limitNamed(name)
		if err != nil {
			return nil, err
		}
		switch n, ok := l.parse(value); {
		case value == "default":
			q.ProtoReflect().Clear(l.field)
		case value == "unlimited":
			q.ProtoReflect().Set(l.field, protoreflect.ValueOfInt32(Unlimited))
		case ok:
			q.ProtoReflect().Set(l.field, protoreflect.ValueOfInt32(n))
		case l.inBytes():
			return nil, fmt.Errorf("give %s=SIZE with a size below 2GiB, such as 16MiB, or unlimited or default in its place", l)
		default:
			return nil, fmt.Errorf("give %s=N with a whole number from %d, or unlimited or default in its place", l, l.Least())
		}
		named = append(named, l)
	}
	return named, nil
}

func limitNamed(name string) (Limit, error) {
	var names []string
	for _, l := range Limits() {
		if name == l.String() || name == l.Field() {
			return l, nil
		}
		names = append(names, l.String())
	}
	return Limit{}, fmt.Errorf("give LIMIT=N, where the limits are %s", strings.Join(names, ", "))
}
