package redirects

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// listOf takes entries as "FROM>TO", and validates them for shop.test.
func listOf(entries ...string) (list *shinglev1.RedirectList, faults string) {
	list = new(shinglev1.RedirectList)
	for _, entry := range entries {
		from, to, _ := strings.Cut(entry, ">")
		list.Redirects = append(list.Redirects, &shinglev1.ListedRedirect{From: from, To: to})
	}
	for _, f := range Validate(list, hostname.MustParse("shop.test"), func(i int) string { return fmt.Sprint("entry ", i) }) {
		faults += fmt.Sprintf("%d %s %s\n", f.Entry, f.Field, f.Description)
	}
	return list, faults
}

func TestLookupMatchesHoweverAPathIsSpelledAndKeepsTheQuery(t *testing.T) {
	list, faults := listOf("/café>/tea", "HTTP://Shop.test:80/item?id=7>/pot?a=1#top", "/item>https://bücher.test", "/a%2Fb>/slash")
	if faults != "" {
		t.Fatal(faults)
	}
	for request, want := range map[string]string{
		"/caf%C3%A9": "/tea", "/caf%c3%a9?x=1": "/tea?x=1", "/item?id=7&x=1": "/pot?a=1&x=1#top", "/item?id=70": "https://xn--bcher-kva.test/?id=70",
		"/a%2fb": "/slash", "/a/b": "", "/Item": "", "/item/": "",
	} {
		path, query, _ := strings.Cut(request, "?")
		if _, got := NewIndex(list).Lookup("shop.test", path, query); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func TestFaultsNameTheirEntries(t *testing.T) {
	for entries, want := range map[string]string{
		"/a>/b /%61>/c":                      "1 from is a duplicate of entry 0",
		"/x>/a /a>/b /b>https://shop.test/a": "1 to leads to entry 2, and is part of a loop of 2",
		"/a>/a?again":                        "0 to leads back to the same URL",
		"https://other.test/a>/b":            "0 from is for other.test",
		"/a>//elsewhere.test":                `0 to must start with one "/"`,
		"/a>javascript:alert(1)":             `0 to must start with one "/"`,
		"/a>/b\r\nSet-Cookie:x":              "0 to holds a backslash, a line break",
		"/blog/*>/b":                         `0 from has a "*"`,
		"/a#top>/b":                          `0 from has a "#"`,
	} {
		if _, got := listOf(strings.Split(entries, " ")...); !strings.HasPrefix(got, want) || strings.Count(got, "\n") != 1 {
			t.Errorf("%q: got %q, want %q", entries, got, want)
		}
	}
	if _, faults := listOf("/a>https://other.test/a", "/b>/c", "/c>/d"); faults != "" {
		t.Errorf("a chain is no loop, nor is another host: %s", faults)
	}
}

func TestAListIsStoredWhole(t *testing.T) {
	list, _ := listOf("/a>/b", "/c>/d")
	packed, err := Encode(list)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Decode(packed); err != nil || !proto.Equal(got, list) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := Decode(packed[:len(packed)-1]); err == nil {
		t.Error("a list that is cut short is read")
	}
}
