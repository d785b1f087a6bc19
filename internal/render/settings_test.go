package render

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"
)

func parseFields(t *testing.T, fields string) (Settings, error) {
	t.Helper()
	metadata := new(structpb.Struct)
	must(t, metadata.UnmarshalJSON([]byte(`{"shingle": {`+fields+`}}`)))
	return ParseSettings(metadata)
}

const https = `"https_address": "[::1]:8443", `

func TestSettingsHaveDefaults(t *testing.T) {
	want := Settings{HTTPS: settings.HTTPS, PublicHTTPSPort: 443, Tables: DefaultTables}
	if got, err := parseFields(t, https+`"of_a_later_release": true`); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestBadMetadataIsNamed(t *testing.T) {
	for fields, want := range map[string]string{
		``:                                     "https_address is missing",
		`"https_address": "localhost:443"`:     "https_address must be an IP address and a port",
		https + `"http_address": 80`:           "http_address must be",
		https + `"http_address": "[::1]:8443"`: "are the same",
		https + `"public_https_port": 65536`:   "public_https_port must be a whole number from 1 to 65535",
		https + `"tables": 0`:                  "tables must be a whole number from 1 to 4096",
		https + `"tables": 4097`:               "tables must be a whole number from 1 to 4096",
		https + `"movable": "yes"`:             "movable must be true or false",
		https + `"tables": 1.5`:                "tables must be a whole number",
		https + `"tables": "16"`:               "tables must be a whole number",
	} {
		if _, err := parseFields(t, fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("{%s}: got error %v, want %q", fields, err, want)
		}
	}
}

func TestTableHasOneName(t *testing.T) {
	for name, want := range map[string]bool{"t0": true, "t4": true, "t5": false, "t-1": false, "t01": false, "t+1": false, "1": false, "": false} {
		if _, got := settings.ParseTable(name); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
}
