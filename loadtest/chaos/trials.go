package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

// maxSeeds bounds a range of seeds. That many take days.
const maxSeeds = 100_000

func scriptNames() (names []string) {
	for _, p := range plan.Scripts() {
		names = append(names, p.Name)
	}
	return names
}

func choosePlans(scripts, seeds string) (plans []plan.Plan, err error) {
	for _, name := range split(scripts) {
		i := slices.Index(scriptNames(), name)
		if i < 0 {
			return nil, fmt.Errorf("there is no script %q; choose among %s", name, strings.Join(scriptNames(), ", "))
		}
		plans = append(plans, plan.Scripts()[i])
	}
	for _, item := range split(seeds) {
		from, to, _ := strings.Cut(item, "-")
		first, err1 := strconv.ParseUint(from, 10, 64)
		last, err2 := strconv.ParseUint(cmp.Or(to, item), 10, 64)
		if err1 != nil || err2 != nil || last < first || last-first >= maxSeeds {
			return nil, fmt.Errorf("%q is neither a seed nor a range of up to %d seeds, such as 1-30", item, maxSeeds)
		}
		for i := range last - first + 1 {
			plans = append(plans, plan.Random(first+i))
		}
	}
	return plans, nil
}

// runTrials gives each plan a deployment of its own, and reports on them all.
func runTrials(ctx context.Context, o options, plans []plan.Plan, parallel int, stdout, progress io.Writer) error {
	if runtime.GOOS != "linux" {
		return errors.New("trials need Linux, which can say whose connection is whose")
	}
	results := make([]result, len(plans))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, p := range plans {
		group.Go(func() error {
			if ctx.Err() == nil {
				results[i] = runTrial(ctx, o, p, progress)
			}
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return reportTrials(stdout, results)
}
