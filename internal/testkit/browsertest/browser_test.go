//go:build browser

package browsertest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

// A lenient test keeps its errors.
type lenient struct {
	testing.TB
	errors string
}

func (l *lenient) Errorf(format string, args ...any) { l.errors += fmt.Sprintf(format+"\n", args...) }

func TestItFindsWhatIsWrongWithAPageAndNothingElse(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'")
		w.WriteHeader(http.StatusConflict)
		fmt.Fprint(w, `<!doctype html><html lang="en"><title>A form</title>`)
		if r.URL.Path == "/bad" {
			fmt.Fprint(w, `<script>alert(1)</script><button></button><pre>`+strings.Repeat("wide ", 20))
		}
		fmt.Fprint(w, `<form><label>Name <input name="name"></label><button>Send</button></form>`)
	}))
	defer server.Close()

	test := &lenient{TB: t}
	b := New(test)
	b.Go(server.URL)
	b.Fill("input", "a")
	b.Press("b" + kb.Tab)
	b.Follow("button")
	if url := b.URL(); url != server.URL+"/?name=ab" || b.Status() != http.StatusConflict || b.Text("label") != "Name" {
		t.Errorf("the form led to %s, with status %d", url, b.Status())
	}
	b.Review("good")
	if b.finish(); test.errors != "" {
		t.Fatalf("a good page has faults:\n%s", test.errors)
	}

	b.Go(server.URL + "/bad")
	b.Exec(`console.error("oh dear")`)
	b.Review("bad")
	b.finish()
	for _, want := range []string{"Content Security Policy", "oh dear", "button-name", "bad-phone is"} {
		if !strings.Contains(test.errors, want) {
			t.Errorf("%q is not among the faults:\n%s", want, test.errors)
		}
	}
}
