//go:build browser

package browsertest

import (
	"slices"
	"testing"

	"github.com/chromedp/cdproto/network"
)

func TestARequestToAnotherHostIsAFault(t *testing.T) {
	var f faults
	for _, url := range []string{"http://127.0.0.1:8080/", "http://localhost/", "data:,", "https://fonts.example/a.css"} {
		f.observe(&network.EventRequestWillBeSent{Request: &network.Request{URL: url}})
	}
	if got, want := f.all(), []string{"a request to another host: https://fonts.example/a.css"}; !slices.Equal(got, want) {
		t.Errorf("the faults are %q, want %q", got, want)
	}
}
