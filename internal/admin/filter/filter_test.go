package filter_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
)

var domains = []*shinglev1.Domain{
	{
		Name: "a", Hostname: "shop.example.com", Vouched: true, State: shinglev1.Domain_ACTIVE,
		Metadata: map[string]string{"plan": "pro", "cost-centre": ""},
		Certificate: &shinglev1.Certificate{
			Source: shinglev1.Certificate_UPLOADED, ExpireTime: timestamppb.New(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)),
		},
	},
	{
		Name: "b", Hostname: "blog.example.com", State: shinglev1.Domain_ACTIVE, Metadata: map[string]string{"plan": "free"},
		Certificate: &shinglev1.Certificate{Source: shinglev1.Certificate_BORROWED},
	},
	{Name: "c", Hostname: "shop.example.org", State: shinglev1.Domain_PENDING_VERIFICATION},
}

// matches returns the names of the domains that text selects.
func matches(text string) (names string, err error) {
	f, err := filter.Compile(text, domains[0].ProtoReflect().Descriptor(), []filter.Field{
		{Path: "hostname", Normalize: strings.ToLower}, {Path: "vouched"}, {Path: "state"}, {Path: "metadata"},
		{Path: "certificate.source"}, {Path: "certificate.expire_time"},
	})
	for _, d := range domains {
		if err == nil && f.Matches(d.ProtoReflect()) {
			names += d.GetName()
		}
	}
	return names, err
}

func TestMatches(t *testing.T) {
	for _, tt := range [][2]string{
		{` `, "abc"},
		{`hostname = "SHOP.example.com"`, "a"},
		{`hostname=shop.example.com`, "a"},
		{`hostname = "*.com"`, "ab"},
		{`hostname != 'shop*'`, "b"},
		{`hostname : "*o*.*"`, ""},
		{`hostname : "*log*"`, "b"},
		{`hostname > "shop.example.com"`, "c"},
		{`hostname <= "shop.example.com"`, "ab"},
		{`hostname:LOG`, "b"},
		{`( ( hostname:LOG ) ) OR hostname:" )"`, "b"},
		{`hostname:"e*"`, ""},
		{`metadata.plan:pr`, ""},
		{`state = active`, "ab"},
		{`state = "pending-verification"`, "c"},
		{`state!=pending-verification -certificate.source:local-ca`, "ab"},
		{`hostname > "shop.example.com state=a-b" AND state = pending-verification`, "c"},
		{`vouched = false`, "bc"},
		{`state = ACTIVE`, "ab"},
		{`state != "ACTIVE"`, "c"},
		{`metadata.plan = pro`, "a"},
		{`metadata.plan != pro`, "bc"},
		{`metadata.plan:*`, "ab"},
		{`metadata."cost-centre":*`, "a"},
		{`metadata:"cost-centre"`, "a"},
		{`-metadata:*`, "c"},
		{`certificate.source != UPLOADED`, "b"},
		{`NOT certificate.source = UPLOADED`, "bc"},
		{`certificate.expire_time:*`, "a"},
		{`certificate.expire_time < "2030-01-01T00:00:00Z"`, ""},
		{`certificate.expire_time >= "2030-01-01T01:00:00+01:00"`, "a"},
		{`state = ACTIVE hostname = "shop*"`, "a"},
		{`vouched = false AND state = ACTIVE OR vouched = true`, "b"},
		{`(vouched = false AND state = ACTIVE) OR vouched = true`, "ab"},
		{`NOT (vouched = true OR metadata.plan = free)`, "c"},
	} {
		if got, err := matches(tt[0]); got != tt[1] || err != nil {
			t.Errorf("%s: got %q, %v; want %q", tt[0], got, err, tt[1])
		}
	}
}

func TestErrorsSayWhatToWrite(t *testing.T) {
	for _, tt := range [][2]string{
		{`colour = red`, `has no field "colour"; write FIELD = "VALUE", where the fields are hostname, vouched, state, metadata.KEY, certificate.source, certificate.expire_time`},
		{`hostname.x = a`, `has no field "hostname.x"`},
		{`vouched`, "not a comparison"},
		{`now()`, "not a comparison"},
		{`state = ACTIVE AND (`, "cannot be parsed at column 21"},
		{`hostname = "shop`, "cannot be parsed at column 12"},
		{`hostname = my-shop.example.com`, "cannot be parsed at column 14"},
		{`metadata.seats = 007`, "put the value in quotes"},
		{`vouched = true and state = ACTIVE`, `has "and", which is an operator only in capitals; write AND`},
		{`vouched = true Or (state = ACTIVE)`, "write OR"},
		{`not vouched = true`, "write NOT"},
		{`not(vouched = true)`, "write NOT"},
		{`state = live`, "state is one of PENDING_VERIFICATION, PENDING_CERTIFICATE, ACTIVE"},
		{`state > ACTIVE`, "state has no order"},
		{`vouched = yes`, "vouched is true or false"},
		{`metadata = pro`, `write metadata.KEY = "VALUE"`},
		{`certificate.expire_time < "2030-01-01"`, "RFC 3339"},
		{strings.Repeat("(", 2049), "the limit is 2048"},
	} {
		if _, err := matches(tt[0]); err == nil || !strings.Contains(err.Error(), tt[1]) {
			t.Errorf("%.50s: got %v, want an error with %q", tt[0], err, tt[1])
		}
	}
}

func TestNotSelectsTheRest(t *testing.T) {
	restriction := rapid.StringMatching(`(hostname|vouched|state|metadata|metadata\.(plan|"")|certificate\.(source|expire_time)|1|f\(\))` +
		`(=|!=|<|>=|:)(\*|true|ACTIVE|BORROWED|plan|""|1|\(a\)|"2030-01-01T00:00:00Z")`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(restriction, 1, 2).Draw(t, "parts"), rapid.SampledFrom([]string{" AND ", " OR ", " -"}).Draw(t, "joint"))
		selected, err := matches(text)
		if err != nil {
			return
		}
		if rest, err := matches("NOT (" + text + ")"); err != nil || len(selected+rest) != len(domains) || strings.ContainsAny(selected, rest) {
			t.Fatalf("%s selects %q, and its opposite %q, %v", text, selected, rest, err)
		}
	})
}
