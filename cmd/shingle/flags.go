package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// A value is a flag that is checked as it is parsed, so that a bad one is reported as
// bad usage before anything starts. Its kind is plural if it takes a list.
type value struct {
	kind, text string
	parse      func(string) error
}

func (v *value) Type() string   { return v.kind }
func (v *value) String() string { return v.text }
func (v *value) Set(text string) error {
	v.text = text
	return v.parse(text)
}

// addressFlag takes IP:PORT, localhost:PORT or :PORT. Its default is *addr, and "off" or an
// empty value clears that.
func addressFlag(flags *pflag.FlagSet, addr *netip.AddrPort, name, usage string) {
	v := &value{kind: "address", parse: func(text string) (err error) {
		if text == "" || text == "off" {
			*addr = netip.AddrPort{}
			return nil
		}
		*addr, err = parseAddress(text)
		return err
	}}
	if addr.IsValid() {
		v.text = addr.String()
	}
	flags.Var(v, name, usage)
}

func parseAddress(text string) (netip.AddrPort, error) {
	switch host, port, _ := net.SplitHostPort(text); host {
	case "":
		text = "0.0.0.0:" + port
	case "localhost":
		text = "127.0.0.1:" + port
	}
	addr, err := netip.ParseAddrPort(text)
	if err != nil {
		return addr, errors.New("want an IP address and a port, such as 127.0.0.1:8443")
	}
	return addr, nil
}

func allowOriginsFlag(flags *pflag.FlagSet, ranges *[]netip.Prefix) {
	rangesFlag(flags, ranges, "allow-origins", "address ranges that origins may be in though they are not public, such as 10.0.0.0/8")
}

// rangesFlag may be repeated, and takes commas. An address alone is a range of one.
func rangesFlag(flags *pflag.FlagSet, ranges *[]netip.Prefix, name, usage string) {
	flags.Var(&value{kind: "ranges", parse: func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			text = strings.TrimSpace(text)
			if ip, err := netip.ParseAddr(text); err == nil {
				text += "/" + strconv.Itoa(ip.BitLen())
			}
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				return errors.New("want address ranges, such as 10.0.0.0/8")
			}
			*ranges = append(*ranges, prefix)
		}
		return nil
	}}, name, usage)
}

// logFlags adds the flags for logging, and returns the function that makes the logger.
func logFlags(flags *pflag.FlagSet) func(io.Writer) *slog.Logger {
	var level slog.Level
	flags.Var(&value{kind: "level", text: "info", parse: func(text string) error {
		if level.UnmarshalText([]byte(text)) != nil {
			return errors.New("want debug, info, warn or error")
		}
		return nil
	}}, "log-level", "the least that is logged: debug, info, warn or error")
	format := choiceFlag(flags, "log-format", "how log lines are written", "text", "json")

	return func(w io.Writer) *slog.Logger {
		options := &slog.HandlerOptions{Level: level}
		if *format == "json" {
			return slog.New(slog.NewJSONHandler(w, options))
		}
		return slog.New(slog.NewTextHandler(w, options))
	}
}

// choiceFlag takes one of two words or more, the first by default.
func choiceFlag(flags *pflag.FlagSet, name, usage string, words ...string) *string {
	choices := strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
	v := &value{kind: "string", text: words[0], parse: func(text string) error {
		if !slices.Contains(words, text) {
			return fmt.Errorf("want %s", choices)
		}
		return nil
	}}
	flags.Var(v, name, usage+": "+choices)
	return &v.text
}
