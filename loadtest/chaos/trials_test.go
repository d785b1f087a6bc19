package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

func TestTrialsAreChosenByNameSeedAndRange(t *testing.T) {
	plans, err := choosePlans("lost-router", "7, 3-5")
	var names []string
	for _, p := range plans {
		names = append(names, p.Name)
	}
	if want := []string{"lost-router", "seed-7", "seed-3", "seed-4", "seed-5"}; err != nil || !slices.Equal(names, want) {
		t.Errorf("got %q, %v; want %q", names, err, want)
	}
	for _, seeds := range []string{"x", "5-3", "5-", "-5", "1-2-3", "0-18446744073709551615"} {
		if _, err := choosePlans("", seeds); err == nil || !strings.Contains(err.Error(), seeds) {
			t.Errorf("%s: got %v", seeds, err)
		}
	}
	if _, err := choosePlans("flood", ""); err == nil || !strings.Contains(err.Error(), `no script "flood"`) {
		t.Errorf("got %v", err)
	}
}

func TestAViolationOrAnUnfinishedTrialFailsTheRunAndIsExplained(t *testing.T) {
	results := []result{{plan: plan.Random(1)}, {plan: plan.Random(2)}, {plan: plan.Random(3), err: errors.New("no port is free")}}
	results[1].assess(&judge.History{Ending: judge.Ending{Obstacle: errors.New("a wait fails")}})
	var out strings.Builder
	if err := reportTrials(&out, results); err == nil || !strings.HasSuffix(err.Error(), "failed: seed-2, seed-3") {
		t.Errorf("got %v", err)
	}
	for _, want := range []string{plan.Random(2).String(), "convergence: a wait fails", "FAILED: convergence (1)", "no port is free", "1 of 3 passed"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}
