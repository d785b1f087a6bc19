package routing

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

var pasted = map[string]string{
	"shop.example.com":                                "https://shop.example.com/",
	" HTTPS://Shop.Example.com.:443?a=b#c\n":          "https://shop.example.com/?a=b",
	"shop.example.com:8443/a":                         "https://shop.example.com:8443/a",
	"//me:secret@shop.example.com/100%":               "https://shop.example.com/100%",
	"http://shop.example.com:8080/go?to=https://b/@c": "http://shop.example.com:8080/go?to=https://b/@c",
	"shop.example.com/go?to=https://b.example":        "https://shop.example.com/go?to=https://b.example",
	"wss://bücher.example/ä b?ö":                      "https://xn--bcher-kva.example/%C3%A4%20b?%C3%B6",
	`https://shop.example.com\a\b`:                    `https://shop.example.com/a\b`,
	`https://shop.example.com/a\b`:                    `https://shop.example.com/a\b`,
	"":                                                "has no hostname",
	"/cart":                                           "has no hostname",
	"ftp://shop.example.com":                          "must start with https://",
	"https://*.example.com":                           `such as "www.example.com"`,
	"https://127.0.0.1/":                              "IP address",
	"shop.example.com:70000":                          "port from 1 to 65535",
	"shop.example.com/" + strings.Repeat("a", maxURL): "the limit is",
}

func TestURLsAreReadAsPeoplePasteThem(t *testing.T) {
	for text, want := range pasted {
		u, err := ParseURL(text)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && u.String() != want {
			t.Errorf("%.60q: got %s, %v; want %s", text, u, err, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for text := range pasted {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseURL(text)
		if err != nil {
			return
		}
		if u, ok := u.Normalize(); ok && (!strings.HasPrefix(u.Path, "/") || strings.Contains(u.Path+"/", "/../")) {
			t.Errorf("%q is normalised to %q", text, u.Path)
		}
	})
}

func TestBadHeadersAreRefused(t *testing.T) {
	for want, headers := range map[string]map[string]string{
		"cannot be a header's name": {"a b": ""},
		"line break":                {"a": "1\n"},
		"twice":                     {"a": "1", "A": "2"},
		"over the limit":            {"a": strings.Repeat("1", maxHeaderBytes)},
	} {
		if _, err := ParseHeaders(headers); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRawFieldsCountOnlyWhereTheyCanBear(t *testing.T) {
	route := func(prefix, rawField string) *shinglev1.Route {
		r := &shinglev1.Route{Match: &shinglev1.RouteMatch{Prefix: prefix}, Respond: new(shinglev1.FixedResponse)}
		if rawField != "" {
			r.Envoy = &structpb.Struct{Fields: map[string]*structpb.Value{rawField: structpb.NewNullValue()}}
		}
		return r
	}
	site := &shinglev1.SiteConfig{Routes: []*shinglev1.Route{route("/a", "name"), route("/b", ""), route("/c", "match"), route("/d", "")}}
	for path, want := range map[string]bool{"/a": true, "/b": false, "/c": true, "/d": true} {
		e := new(shinglev1.Explanation)
		Follow(e, site, Rules{}, Request{URL: URL{Path: path}})
		if e.GetUncertain() != want {
			t.Errorf("%s: uncertain is %v, want %v", path, e.GetUncertain(), want)
		}
	}
}
