package resolver_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/internal/util/resolver"
)

func TestAddressesTellAGoneNameFromAFailure(t *testing.T) {
	server := dnstest.New(t)
	server.Set("app.test", "CNAME lb.test.")
	server.Set("lb.test", "A 192.0.2.1")
	server.SetTTL("app.test", 7*time.Second)
	server.SetTTL("lb.test", time.Minute)
	server.Fail("broken.test")
	r := resolver.New(server.Addr, slog.New(slog.DiscardHandler))
	for question, want := range map[string]string{
		"ip4 app.test.":    "{[192.0.2.1] 7s false}",
		"ip4 lb.test.":     "{[192.0.2.1] 1m0s false}",
		"ip6 lb.test.":     "{[] 0s false}",
		"ip4 gone.test.":   "{[] 0s false}",
		"ip4 broken.test.": "an error",
		"ip4 localhost":    "{[127.0.0.1] 0s false}", // from /etc/hosts
	} {
		network, host, _ := strings.Cut(question, " ")
		answer, err := r.Addresses(t.Context(), network, host)
		for i, addr := range answer.Addresses {
			answer.Addresses[i] = addr.Unmap()
		}
		got := fmt.Sprint(answer)
		if err != nil {
			got = "an error"
		}
		if got != want {
			t.Errorf("%s: got %s (%v), want %s", question, got, err, want)
		}
	}
}

func TestOnlyTheResolversOwnFaultPutsItDown(t *testing.T) {
	var log bytes.Buffer
	server := dnstest.New(t)
	r := resolver.New(server.Addr, slog.New(slog.NewTextHandler(&log, nil)))
	expect := func(when, failure string) {
		t.Helper()
		r.AgeProbe()
		if down := r.Down(t.Context()); down != (failure != "") || down && !strings.Contains(r.Failure().Error(), failure) {
			t.Fatalf("%s: the failure is %v, want %q", when, r.Failure(), failure)
		}
	}
	server.Fail("broken.test")
	if _, err := r.Ask(t.Context(), "broken.test", dns.TypeA); err == nil {
		t.Fatal("a broken zone has answered")
	}
	expect("with a broken zone", "")
	server.Refuse(true)
	expect("refusing", resolver.ErrRefused.Error())
	server.Refuse(false)
	expect("mended", "")
	server.Stop()
	expect("stopped", resolver.ErrSilent.Error())
	expect("still stopped", server.Addr.String())

	if failing, mended := strings.Count(log.String(), "is failing"), strings.Count(log.String(), "works again"); failing != 2 || mended != 1 {
		t.Errorf("want a line for each change, got:\n%s", &log)
	}
}
