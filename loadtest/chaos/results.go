package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

// violationsShown is how many of each rule are.
const violationsShown = 3

// A result is what came of a trial.
type result struct {
	plan plan.Plan
	took time.Duration
	totals
	// err is set if the trial could not be carried through.
	err        error
	violations map[judge.Rule][]string
	logged     []excerpt
}

// totals say how much the judge had to go on.
type totals struct{ acknowledged, waited, visits, harmed, checkups, content int }

func (t *totals) add(u totals) {
	*t = totals{t.acknowledged + u.acknowledged, t.waited + u.waited, t.visits + u.visits, t.harmed + u.harmed, t.checkups + u.checkups, t.content + u.content}
}

func (t totals) columns() string {
	return fmt.Sprintf("%d\t%d\t%d\t%d\t%d\t%d", t.acknowledged, t.waited, t.visits, t.harmed, t.checkups, t.content)
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

func (r *result) assess(h *judge.History) {
	r.violations = make(map[judge.Rule][]string)
	for _, v := range h.Violations() {
		r.violations[v.Rule] = append(r.violations[v.Rule], v.Text)
	}
	// The names that were stocked are recorded after the fact, and are not counted.
	r.totals = totals{
		acknowledged: count(h.Writes, func(w judge.Write) bool { return w.Acknowledged.After(w.Sent) }),
		waited:       count(h.Writes, func(w judge.Write) bool { return w.Waited.After(w.Sent) }),
		visits:       len(h.Visits),
		harmed:       count(h.Visits, h.Harmed),
		checkups:     len(h.Checkups),
		content:      count(h.Checkups, func(c judge.Checkup) bool { return c.Content }),
	}
}

func (r *result) passed() bool { return r.err == nil && len(r.violations) == 0 }

func (r *result) rules() []judge.Rule { return slices.Sorted(maps.Keys(r.violations)) }

func (r *result) verdict() string {
	if r.passed() {
		return "passed"
	}
	var causes []string
	for _, rule := range r.rules() {
		causes = append(causes, fmt.Sprintf("%s (%d)", rule, len(r.violations[rule])))
	}
	if r.err != nil {
		causes = append(causes, "not carried through")
	}
	return "FAILED: " + strings.Join(causes, ", ")
}

func (r *result) explain(out io.Writer) {
	fmt.Fprintf(out, "\n== %s\n", r.plan)
	if r.err != nil {
		fmt.Fprintln(out, r.err)
	}
	for _, rule := range r.rules() {
		for _, text := range r.violations[rule][:min(len(r.violations[rule]), violationsShown)] {
			fmt.Fprintf(out, "%s: %s\n", rule, text)
		}
	}
	printTails(out, r.logged)
}

// reportTrials prints what went wrong, and the table. It returns an error if anything did.
func reportTrials(out io.Writer, results []result) error {
	var failed []string
	for _, r := range results {
		if !r.passed() {
			failed = append(failed, r.plan.Name)
			r.explain(out)
		}
	}
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "\nTrial\tSeconds\tWrites acknowledged\tWaited for\tVisits\tHarmed\tRuns of doctor\tContent\tVerdict")
	var all totals
	for _, r := range results {
		all.add(r.totals)
		fmt.Fprintf(w, "%s\t%.0f\t%s\t%s\n", r.plan.Name, r.took.Seconds(), r.columns(), r.verdict())
	}
	fmt.Fprintf(w, "In all\t\t%s\t%d of %d passed\n", all.columns(), len(results)-len(failed), len(results))
	if err := w.Flush(); err != nil {
		return err
	}
	if len(failed) > 0 {
		return fmt.Errorf("trials failed: %s", strings.Join(failed, ", "))
	}
	return nil
}
