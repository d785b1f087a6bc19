package main

import (
	"errors"
	"net/netip"

	"github.com/spf13/pflag"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/setuppage"
	"github.com/shingle-proxy/shingle/internal/cli"
)

// setupFlags adds the flags for set-up pages, which are served at addr by default. One function
// that it returns checks them, and the other listens.
func setupFlags(flags *pflag.FlagSet, s *setuppage.Settings, addr netip.AddrPort) (check, listen func() error) {
	s.Brand = new(shinglev1.Brand)
	text := func(to *string, parse func(string) (string, error), kind, name, usage string) {
		flags.Var(&value{kind: kind, parse: func(text string) (err error) { *to, err = parse(text); return err }}, name, usage)
	}
	addressFlag(flags, &addr, "setup-addr", "where customers' set-up pages are served, in plain HTTP and with none of the API")
	text(&s.URL, setuppage.ParseURL, "url", "setup-url", "the public HTTPS URL that leads to --setup-addr, with which links start")
	text(&s.Brand.DisplayName, setuppage.ParseName, "text", "setup-name", "the platform's name on set-up pages")
	text(&s.Brand.LogoUrl, setuppage.ParseLogo, "url", "setup-logo", "the HTTPS URL of the logo on set-up pages")
	text(&s.Brand.Color, setuppage.ParseColor, "color", "setup-color", "the color of set-up pages, such as 0a66c2")

	check = func() error {
		if addr.IsValid() && !addr.Addr().IsLoopback() && s.URL == "" {
			return cli.UsageError(errors.New("--setup-addr is not on loopback, so give --setup-url, at which customers reach it"))
		}
		return nil
	}
	listen = func() (err error) {
		s.Listener, err = listenIfSet("set-up pages", addr)
		if s.Listener != nil && s.URL == "" {
			s.URL = "http://" + s.Listener.Addr().String()
		}
		return err
	}
	return check, listen
}
