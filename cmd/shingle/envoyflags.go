package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pbnjay/memory"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// visitorFlags adds the flags for how an Envoy knows its visitors, and logs them.
func visitorFlags(flags *pflag.FlagSet, s *render.Settings) {
	flags.BoolVar(&s.ProxyProtocol, "proxy-protocol", false, "expect a PROXY header, version 1 or 2, on every HTTPS and HTTP connection")
	rangesFlag(flags, &s.TrustedProxies, "trusted-proxies", "address ranges, such as a CDN's, whose X-Forwarded-For is believed")
	const off = "off"
	flags.Var(&value{kind: "path", text: cmp.Or(s.AccessLog, off), parse: func(text string) (err error) {
		switch text {
		case off, "":
			s.AccessLog = ""
		case render.Stdout, "-":
			s.AccessLog = render.Stdout
		default:
			s.AccessLog, err = filepath.Abs(text)
		}
		return err
	}}, "access-log", "where Envoy writes a line of JSON for each request: a file, stdout or off")
	flags.Var(&value{kind: "duration", text: render.DefaultMaxRequestDuration.String(), parse: func(text string) (err error) {
		s.MaxRequestDuration, err = time.ParseDuration(text)
		if err != nil || s.MaxRequestDuration < render.LeastMaxRequestDuration {
			return fmt.Errorf("want a duration of at least %s, such as 4h", render.LeastMaxRequestDuration)
		}
		return nil
	}}, "max-request-duration", "how long a request or WebSocket may last, and so outlast its tenant's suspension")
}

// tlsFlags adds the flags for what an Envoy offers in a handshake.
func tlsFlags(flags *pflag.FlagSet, s *render.Settings) {
	countFlag(flags, &s.Promote, 0, render.MaxPromoted, "promote", "how many of the busiest names get TLS resumption, as names under a shared wildcard do")
	flags.BoolVar(&s.HTTP3, "http3", false, "serve HTTP/3, on UDP at the HTTPS address, for promoted names and those under a shared wildcard")
	flags.Var(&value{kind: "name", parse: func(text string) (err error) {
		s.Fallback = hostname.Name{}
		if text != "" {
			s.Fallback, err = hostname.Parse(text)
		}
		return err
	}}, "fallback", "the hostname whose certificate is shown to a client that sends no SNI; without one such a client is refused")
}

// placeFlags adds the flags for where an Envoy and its visitors are.
func placeFlags(flags *pflag.FlagSet, s *render.Settings) {
	flags.StringVar(&s.Region, "region", "", "the `name` of Envoy's region, whose URLs it prefers where an origin has regions")
	flags.StringVar(&s.CountryDatabase, "country-database", "", "the absolute path of a MaxMind `FILE` on Envoy's machine, for policies that name countries")
}

func countFlag(flags *pflag.FlagSet, n *int, least, most int, name, usage string) {
	flags.Var(&value{kind: "int", text: strconv.Itoa(*n), parse: func(text string) (err error) {
		*n, err = strconv.Atoi(text)
		if err != nil || *n < least || *n > most {
			return fmt.Errorf("want a number from %d to %d", least, most)
		}
		return nil
	}}, name, usage)
}

// holdingFlags adds the flags for how much an Envoy holds, and for how long.
func holdingFlags(flags *pflag.FlagSet, s *render.Settings) {
	countFlag(flags, &s.Tables, 1, render.MaxTables, "tables", "buckets to split Envoy's names over; about one for every 20 that it will hold")
	s.Preload = render.DefaultPreload
	countFlag(flags, &s.Preload, 0, render.MaxPreload, "preload", "how many of the fleet's hot names a new Envoy loads before it is ready")
	flags.Var(&value{kind: "size", text: fmt.Sprintf("%dMiB", s.Budget>>20), parse: func(text string) error {
		size := parseSize(text)
		if size < render.MinBudget || size > render.MaxBudget {
			return errors.New("want a size from 1MiB to 1TiB, such as 512MiB or 2GiB")
		}
		s.Budget = int64(size)
		return nil
	}}, "budget", "the memory that Envoy may spend on names, sites, certificates and origins")
	flags.Var(&value{kind: "duration", text: s.IdleTimeout.String(), parse: func(text string) (err error) {
		s.IdleTimeout, err = time.ParseDuration(text)
		if err != nil || s.IdleTimeout < render.MinIdleTimeout {
			return fmt.Errorf("want a duration of at least %s, such as 30m", render.MinIdleTimeout)
		}
		return nil
	}}, "idle-after", "how long Envoy keeps a name that is not in use")
}

// memoryFlag adds --max-memory, which is zero unless it is given. See [maxMemory].
func memoryFlag(flags *pflag.FlagSet, size *int64) {
	flags.Var(&value{kind: "size", parse: func(text string) error {
		parsed := parseSize(text)
		if parsed < render.MemoryOverBudget || parsed > 2*render.MaxBudget {
			return errors.New("want a size from 128MiB to 2TiB, such as 4GiB")
		}
		*size = int64(parsed)
		return nil
	}}, "max-memory", "the memory that Envoy sheds load to stay within (default three quarters of this machine's)")
}

// maxMemory returns the size that was given, or else the default, which leaves room for the budget.
func maxMemory(given, budget int64) int64 {
	return cmp.Or(given, max(int64(memory.TotalMemory()/4*3), budget+render.MemoryOverBudget))
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([KMGT])(i?))?B?$`)

// parseSize reads bytes as people and Kubernetes write them: 1.5GiB, 512Mi, 500MB. It
// returns 0 for anything else.
func parseSize(text string) float64 {
	parts := sizePattern.FindStringSubmatch(text)
	if parts == nil {
		return 0
	}
	size, _ := strconv.ParseFloat(parts[1], 64)
	step := 1000.0
	if parts[3] == "i" {
		step = 1024
	}
	for range strings.IndexAny(" KMGT", parts[2]) {
		size *= step
	}
	return size
}

func requireFlag(flags *pflag.FlagSet, names *[]hostname.Name) {
	flags.Var(&value{kind: "names", parse: func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			name, err := hostname.Parse(text)
			if err != nil {
				return err
			}
			*names = append(*names, name)
		}
		*names = render.SortNames(*names)
		return nil
	}}, "require", "a hostname that Envoy loads before it is ready, and keeps; repeat it, or use commas, for several")
}
