package browsertest

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// faults are what a page should never cause.
type faults struct {
	mu      sync.Mutex
	seen    []string
	allowed []string
	pages   []network.RequestID
}

func (f *faults) observe(event any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if e.Type == network.ResourceTypeDocument {
			f.pages = append(f.pages, e.RequestID)
		}
		if u, err := url.Parse(e.Request.URL); err == nil && !slices.Contains([]string{"", "localhost", "127.0.0.1"}, u.Hostname()) {
			f.seen = append(f.seen, "a request to another host: "+e.Request.URL)
		}
	case *runtime.EventExceptionThrown:
		f.seen = append(f.seen, (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
	case *runtime.EventConsoleAPICalled:
		if e.Type == "error" {
			words := []string{"console.error:"}
			for _, arg := range e.Args {
				words = append(words, cmp.Or(arg.Description, string(arg.Value)))
			}
			f.seen = append(f.seen, strings.Join(words, " "))
		}
	case *log.EventEntryAdded:
		// Breaches of the policy come here. So does the status of an error page, which is the test's to judge.
		if e.Entry.Level == log.EntryLevelError && !slices.Contains(f.pages, e.Entry.NetworkRequestID) {
			f.seen = append(f.seen, e.Entry.Text+" ("+e.Entry.URL+")")
		}
	}
}

func (f *faults) allow(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.allowed = append(f.allowed, text)
}

func (f *faults) all() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.seen), func(fault string) bool {
		return slices.ContainsFunc(f.allowed, func(text string) bool { return strings.Contains(fault, text) })
	})
}
