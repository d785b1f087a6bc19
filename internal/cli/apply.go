package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/cli/apply"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// An applyJob is one run of `shingle apply`.
type applyJob struct {
	*client
	cmd *cobra.Command
	w   *write

	input   apply.Input
	options apply.Options
	check   bool
}

func applyCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f PATH...",
		Short: "Make tenants, sites, domains, policies, redirects and webhooks match some files",
		Long: `Make tenants, sites, domains, policies, redirects and webhooks match some files.

It prints what differs, and changes only that. If any file has a fault, it changes nothing.
It deletes only with --prune, and only what the files' manager has created or adopted.`,
		Example: `  shingle apply -f platform/ --dry-run
  shingle apply -f platform/ --prune --wait
  shingle apply -f platform/ --prune --check`,
		Args: cobra.ArbitraryArgs, // which a shell makes of -f *.yaml
	}
	j := &applyJob{client: c, cmd: cmd, w: newWrite(cmd, withWait)}
	flags := cmd.Flags()
	flags.StringArrayVarP(&j.input.Paths, "file", "f", nil, "a YAML or JSON file, a folder of those, or - for standard input; the `path` may be repeated")
	flags.BoolVar(&j.check, "check", false, fmt.Sprintf("write nothing, and exit with %d if anything differs", exitDrift))
	flags.BoolVar(&j.options.Prune, "prune", false, "delete what the manager has, and the files no longer do")
	flags.Var(countFlag(&j.options.AllowDeletes), "allow-deletes", "let --prune delete up to this `number` (default 10, and at most half of what the manager has)")
	flags.Var(managerFlag(&j.input.Manager), "manager", "the manager's `name`, in place of the one in the files")
	flags.BoolVar(&j.options.Adopt, "adopt", false, "take over the resources in the files that have no manager")
	flags.Var(managerFlag(&j.options.AdoptFrom), "adopt-from", "take over the resources in the files that have this `manager`")
	cmd.RunE = c.run(j.run)
	return c.withFlags(cmd)
}

func managerFlag(to *string) parsedFlag[string] {
	return parsedFlag[string]{to, func(text string) (string, error) {
		if !model.ValidID(text) {
			return "", errors.New("give from 1 to 63 lower-case letters, digits and inner hyphens")
		}
		return text, nil
	}}
}

func (j *applyJob) run(ctx context.Context, _ string) error {
	j.w.dryRun = j.w.dryRun || j.check
	files, err := j.read(ctx)
	if err != nil {
		return err
	}
	j.showProgress(0) // as deletions and waits share the client
	plan, err := apply.Compare(ctx, &patientClient{client: j.client}, files, j.options)
	if err != nil {
		return withFaultCode(err)
	}
	if j.output != formatJSON {
		if err := j.printDiffs(plan); err != nil { // nothing is changed unseen
			return err
		}
	}
	if err = plan.Refusal(); !j.w.dryRun {
		err = plan.Apply(ctx)
	}
	printErr := j.summarize(plan, err == nil)
	j.noteApply(plan)
	switch {
	case err != nil:
		return withFaultCode(err)
	case j.check && len(plan.Changes) > 0:
		err = exitError{fmt.Errorf("the deployment differs from the files in %s", textutil.Count(len(plan.Changes), "resource")), exitDrift}
	case j.w.waits():
		domains, tokens := plan.Awaited()
		err = (&importJob{client: j.client}).awaitImport(ctx, transfer.Result{Pending: domains, ChangeTokens: tokens})
	}
	return cmp.Or(printErr, err)
}

func (j *applyJob) read(ctx context.Context) (_ *apply.Files, err error) {
	in := j.input
	in.Paths, in.Getenv = append(in.Paths, j.cmd.Flags().Args()...), j.env.Getenv
	switch {
	case len(j.input.Paths) == 0:
		return nil, misuse(j.cmd, errors.New("give a file or a folder with -f"))
	case slices.Contains(in.Paths, ""):
		return nil, usagef("a path is empty")
	case j.options.AllowDeletes > 0 && !j.options.Prune:
		return nil, misuse(j.cmd, errors.New("--allow-deletes is only for --prune"))
	case slices.Contains(in.Paths, apply.StdinPath):
		in.Stdin, err = parseFile(ctx, j.client, stdinPath, func(data []byte) ([]byte, error) {
			if len(data) == maxInputBytes {
				return nil, fmt.Errorf("it is larger than the limit of %d MiB; give it as a file", maxInputBytes>>20)
			}
			return data, nil
		})
		if err != nil {
			return nil, err
		}
	}
	files, err := apply.Read(in)
	if err != nil {
		return nil, withFaultCode(err)
	}
	for _, path := range files.Unused {
		j.notef("note: %s is not read, as no site or domain has it as its redirects", path)
	}
	return files, nil
}

func withFaultCode(err error) error {
	if faults, ok := errors.AsType[*apply.Faults](err); ok {
		return exitError{err, cmp.Or(exitCodes[faults.Code], exitFailure)}
	}
	return err
}

func (j *applyJob) printDiffs(plan *apply.Plan) error {
	w := bufio.NewWriter(j.env.Stdout)
	for _, c := range plan.Changes {
		fmt.Fprint(w, printableLines(c.Diff))
	}
	return w.Flush()
}

func (j *applyJob) summarize(plan *apply.Plan, finished bool) error {
	if j.output == formatJSON {
		raw, _ := json.Marshal(struct { // which cannot fail
			*apply.Plan
			DryRun   bool `json:"dry_run"`
			Finished bool `json:"finished"`
		}{plan, j.w.dryRun, finished})
		text, err := indentJSON(raw, "")
		fmt.Fprintln(j.env.Stdout, text)
		return err
	}
	done := make(map[apply.Action]int)
	for _, c := range plan.Changes {
		if c.Done || j.w.dryRun {
			done[c.Action]++
		}
	}
	format := "%d created, %d updated, %d deleted, %d unchanged"
	if j.w.dryRun {
		format = "%d to create, %d to update, %d to delete, %d unchanged"
	}
	line := fmt.Sprintf(format, done[apply.Create], done[apply.Update], done[apply.Delete], plan.Unchanged)
	if left := len(plan.Changes) - done[apply.Create] - done[apply.Update] - done[apply.Delete]; left > 0 {
		line += fmt.Sprintf(", %d not done", left)
	}
	_, err := fmt.Fprintln(j.env.Stdout, line)
	return err
}

func (j *applyJob) noteApply(plan *apply.Plan) {
	const shown = 5
	if n := len(plan.Leftovers); n > 0 {
		var names []string
		for _, name := range plan.Leftovers[:min(n, shown)] {
			names = append(names, short(name))
		}
		if n > shown {
			names = append(names, "and more")
		}
		j.notef("note: --prune would delete %s that the files no longer have: %s", textutil.Count(n, "resource"), strings.Join(names, ", "))
	}
	if plan.Unmanaged > 0 {
		j.notef("note: %s existed before; such a one keeps what the files leave out, and is never pruned, unless --adopt takes it over", textutil.Count(plan.Unmanaged, "resource"))
	}
	for _, name := range plan.NewWebhooks() {
		j.notef("note: the new webhook's secret is kept out of this output; `shingle webhook rotate %s` gives one", name)
	}
	j.noteDryRun(j.w)
}
