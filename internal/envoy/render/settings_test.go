package render

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

func parseFields(t *testing.T, fields string) (Settings, error) {
	t.Helper()
	metadata := new(structpb.Struct)
	must(t, metadata.UnmarshalJSON([]byte(`{"shingle": {`+fields+`}}`)))
	return ParseSettings(metadata)
}

const https = `"https_address": "[::1]:8443", `

func TestSettingsHaveDefaults(t *testing.T) {
	want := Settings{HTTPS: settings.HTTPS, PublicHTTPSPort: 443, Tables: DefaultTables, Budget: DefaultBudget, IdleTimeout: DefaultIdleTimeout}
	if got, err := parseFields(t, https+`"of_a_later_release": true`); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func everySetting() Settings {
	s := settings
	s.Health = netip.MustParseAddrPort("[::]:9902")
	s.ProxyProtocol, s.AccessLog = true, "/var/log/envoy/access.log"
	s.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/32")}
	s.Required = []hostname.Name{hostname.MustParse("a.test"), hostname.MustParse("b.test")}
	s.MaxRequests, s.MaxRequestDuration = DefaultMaxConnections, time.Hour
	s.UsageInterval = DefaultUsageInterval
	s.Region, s.CountryDatabase = "eu-west", "/var/lib/GeoIP/Country.mmdb"
	s.Budget, s.IdleTimeout = MaxBudget, 1500*time.Millisecond
	s.HTTP3, s.Promote, s.Preload, s.Fallback = true, MaxPromoted, MaxPreload, hostname.MustParse("a.test")
	return s
}

func TestEverySettingIsInTheMetadata(t *testing.T) {
	full := everySetting()
	full.Movable, full.Extended = true, true
	for i := range reflect.TypeFor[Settings]().NumField() {
		other := full
		reflect.ValueOf(&other).Elem().Field(i).SetZero()
		if proto.Equal(other.Metadata(), full.Metadata()) {
			t.Errorf("the metadata lacks %s", reflect.TypeFor[Settings]().Field(i).Name)
		}
	}
}

func TestRequiredNamesAreNormalised(t *testing.T) {
	got, err := parseFields(t, https+`"required": ["B.test.", "a.test", "b.test"]`)
	if want := everySetting().Required; !reflect.DeepEqual(got.Required, want) || err != nil {
		t.Errorf("got %v, %v; want %v", got.Required, err, want)
	}
}

func TestBadMetadataIsNamed(t *testing.T) {
	for fields, want := range map[string]string{
		``:                                      "https_address is missing",
		`"https_address": "localhost:443"`:      "https_address must be an IP address and a port",
		https + `"http_address": 80`:            "http_address must be",
		https + `"http_address": "[::1]:8443"`:  "are the same",
		https + `"public_https_port": 65536`:    "public_https_port must be a whole number from 1 to 65535",
		https + `"health_address": "[::]:8443"`: "needs a port of its own",
		https + `"required": "a.test"`:          "required must be a list of up to 1000 hostnames",
		https + `"required": ["a b"]`:           "required must be a list",
		https + `"required": ["*.a.test"]`:      "*.a.test cannot be required",
		https + `"budget_bytes": 1000`:          "budget_bytes must be a whole number from 1048576",
		https + `"idle_after": 60`:              "idle_after must be a duration",
		https + `"idle_after": "1ms"`:           "at least 1s",
		https + `"trusted_proxies": ["cdn"]`:    "trusted_proxies must be a list of up to 256 address ranges",
		https + `"access_log": true`:            "access_log must be text",
		https + `"access_log": "access.log"`:    "an absolute path",
		https + `"tables": 0`:                   "tables must be a whole number from 1 to 16384",
		https + `"tables": 16385`:               "tables must be a whole number from 1 to 16384",
		https + `"fallback": "*.a.test"`:        "*.a.test cannot be the fallback",
		https + `"promote": 101`:                "promote must be a whole number from 0 to 100",
		https + `"movable": "yes"`:              "movable must be true or false",
		https + `"tables": 1.5`:                 "tables must be a whole number",
		https + `"tables": "16"`:                "tables must be a whole number",
	} {
		if _, err := parseFields(t, fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("{%s}: got error %v, want %q", fields, err, want)
		}
	}
}

func TestABucketHasOneName(t *testing.T) {
	for name, want := range map[string]bool{"b0": true, "b4": true, "b5": false, "b-1": false, "b01": false, "b+1": false, "1": false, "": false} {
		if _, got := settings.ParseBucket(name); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
}
