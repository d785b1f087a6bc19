package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/cli/transfer"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// maxAlike is how many problems with one message a terminal is shown, so that a
	// mistyped --site does not scroll the others away.
	maxAlike = 20
	// maxMessages is how many messages are counted for that.
	maxMessages = 1000
)

// A report tells of an import or export as it goes.
type report struct {
	*progress
	c *client
	// asJSON puts the problems on standard output, as the start of one object.
	asJSON   bool
	problems int
	warnings int
	alike    map[string]int // problems by their message, on a terminal
}

func (c *client) newReport(totalBytes int64) *report {
	r := &report{progress: c.showProgress(totalBytes), c: c, asJSON: c.output == formatJSON, alike: make(map[string]int)}
	if r.asJSON && modeOf(c.stdoutFile())&fs.ModeCharDevice != 0 {
		r.terminal = false // the bar would be drawn over the JSON
	}
	return r
}

// stdoutFile returns standard output as the process was given it.
func (c *client) stdoutFile() io.Writer {
	if watched, ok := c.env.Stdout.(*watchedWriter); ok {
		return watched.w
	}
	return c.env.Stdout
}

const openProblems = "{\n" + indent + `"problems": [`

// Problem implements [transfer.Observer].
func (r *report) Problem(p transfer.Problem) {
	r.problems++
	if !p.Failed {
		r.warnings++
	}
	if r.asJSON {
		separator := ","
		if r.problems == 1 {
			separator = openProblems
		}
		text, _ := json.Marshal(p) // which cannot fail
		fmt.Fprint(r.c.env.Stdout, separator, "\n", indent+indent, textutil.PrintableJSON(string(text)))
		return
	}
	if r.terminal && (len(r.alike) < maxMessages || r.alike[p.Message] > 0) {
		r.alike[p.Message]++
		if r.alike[p.Message] > maxAlike {
			return
		}
	}
	var parts []string
	if p.File != "" {
		parts = append(parts, p.File)
	}
	if p.Line > 0 {
		parts = append(parts, fmt.Sprint("line ", p.Line))
	}
	if p.Name != "" {
		parts = append(parts, p.Name)
	}
	if !p.Failed {
		parts = append(parts, "warning")
	}
	r.c.notef("%s", strings.Join(append(parts, p.Message), ": "))
}

// end removes the bar, and tells of the problems that were not shown.
func (r *report) end() {
	r.progress.end()
	for _, message := range slices.Sorted(maps.Keys(r.alike)) {
		if n := r.alike[message] - maxAlike; n > 0 {
			r.c.notef("and %d more: %s (-o json lists them all)", n, message)
		}
	}
}

type importSummary struct {
	transfer.Result
	Accounts []string `json:"acme_accounts"`
	DryRun   bool     `json:"dry_run"`
	Finished bool     `json:"finished"`
}

func (r *report) summarize(s importSummary) error {
	s.Warnings = r.warnings
	if r.asJSON {
		return closeJSON(r, s)
	}
	tally := func(t transfer.Tally) string {
		return fmt.Sprintf("%d created, %d updated, %d unchanged", t.Created, t.Updated, t.Unchanged)
	}
	var facts []detail
	if s.Tenants.Total() > 0 {
		facts = append(facts, fact("Tenants", tally(s.Tenants)))
	}
	if s.Rules.Total() > 0 {
		facts = append(facts, fact("Rules", tally(s.Rules)))
	}
	if s.Sites.Total() > 0 {
		facts = append(facts, fact("Sites", tally(s.Sites)))
	}
	return printFacts(r.c.env.Stdout, append(facts,
		fact("Domains", tally(s.Domains)),
		fact("Certificates", number(int64(s.Certificates))),
		fact("ACME accounts", s.Accounts...),
		fact("Warnings", number(int64(s.Warnings))),
		fact("Failed", fmt.Sprint(s.Failed)),
	))
}

// closeJSON ends the list of problems, and the object with the fields of summary.
func closeJSON[S importSummary | transfer.Exported](r *report, summary S) error {
	text, err := json.MarshalIndent(summary, "", indent)
	if err != nil {
		return err
	}
	end := "\n" + indent
	if r.problems == 0 {
		end = openProblems
	}
	_, err = fmt.Fprintf(r.c.env.Stdout, "%s],%s\n", end, text[1:])
	return err
}
