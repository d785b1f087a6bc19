// Package rig is what the scenarios share: a fleet of domains, a deployment that stores them,
// and visitors that check what they get.
package rig

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
)

// A Scenario is its own settings.
type Scenario interface {
	AddFlags(*flag.FlagSet)
	// Measure runs the scenario on a rig that has started nothing but its origin.
	Measure(context.Context, *Rig) (Report, error)
}

// A Report is a scenario's figures. It is also written as JSON.
type Report interface {
	WriteTable(io.Writer) error
	// Failure is not nil if the figures are to fail the command.
	Failure() error
}

// Run reads the flags of s from args, measures, and prints the figures.
func Run(ctx context.Context, name string, s Scenario, args []string, stdout, stderr io.Writer) (err error) {
	r := &Rig{progress: stderr, began: time.Now()}
	flags := flag.NewFlagSet("loadtest "+name, flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&r.shingleBinary, "shingle", "bin/shingle", "the shingle binary")
	flags.StringVar(&r.envoyBinary, "envoy", "bin/envoy", "the Envoy binary")
	jsonFile := flags.String("json", "", "a `FILE` to which the figures also go as JSON")
	s.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	r.envoyBinary, err = envoyproc.Find(r.envoyBinary)
	if err != nil {
		return err
	}

	if err := r.open(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	result, err := s.Measure(ctx, r)
	if err != nil {
		return err
	}
	return errors.Join(result.WriteTable(stdout), saveJSON(*jsonFile, result), result.Failure())
}

// saveJSON does nothing without a path.
func saveJSON(path string, r Report) error {
	if path == "" {
		return nil
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// MetOrMissed is what a report says of a target.
func MetOrMissed(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
