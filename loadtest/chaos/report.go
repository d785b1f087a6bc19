package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

const failuresShown = 8

// report prints the table, and what went wrong. It returns an error if anything did.
func report(out io.Writer, rounds []*round) error {
	var missed []string
	for _, r := range rounds {
		if len(r.failures) > 0 {
			missed = append(missed, r.name)
			explain(out, r)
		}
	}
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "\nFault\tSeconds\tWarm\tFailed\tCold\tFailed\tSlowest cold (ms)\tWrites acknowledged\tBilled so far\tNot billed\tTargets")
	for _, r := range rounds {
		verdict := "met"
		if len(r.failures) > 0 {
			verdict = "MISSED"
		}
		fmt.Fprintf(w, "%s\t%.0f\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n", r.title, r.took.Seconds(),
			r.warm.sent, r.warm.failed, r.cold.sent, r.cold.failed, r.cold.slowest.Milliseconds(), r.acknowledged.Load(), r.billed, r.unbilled, verdict)
	}
	fmt.Fprintln(w, "\nTargets: no request fails, no Envoy takes a name back to an older version, a fresh Envoy serves\n"+
		"every acknowledged write, racing claims are linearizable, and each tenant is billed the requests and\n"+
		"bytes that its visitors counted, but for the last seconds of an Envoy that stops with no drain.")
	if err := w.Flush(); err != nil {
		return err
	}
	if len(missed) > 0 {
		return fmt.Errorf("targets were missed in %s", strings.Join(missed, ", "))
	}
	return nil
}

func explain(out io.Writer, r *round) {
	fmt.Fprintf(out, "\n== %s: failures: %d\n", r.title, len(r.failures))
	for _, err := range r.failures[:min(len(r.failures), failuresShown)] {
		fmt.Fprintln(out, " ", err)
	}
	printTails(out, r.logged)
}

func printTails(out io.Writer, logged []excerpt) {
	for _, e := range logged {
		fmt.Fprintf(out, "\n-- the log of %s ends:\n%s\n", e.name, e.tail())
	}
}
