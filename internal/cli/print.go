package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	formatTable = "table"
	formatJSON  = "json"
	formatYAML  = "yaml" // only for a site file
)

// A column is one fact about each of a resource's messages.
type column[M message] struct {
	title string
	value func(M) string
}

// A detail is a fact about one message, of any number of lines.
type detail struct {
	title string
	lines []string
}

func fact(title string, lines ...string) detail { return detail{title, lines} }

// printDetails prints all there is to say of m.
func (r resource[M]) printDetails(m M) error {
	if r.output == formatJSON {
		return printJSON(r.env.Stdout, m)
	}
	var details []detail
	for _, col := range r.columns {
		details = append(details, fact(col.title, col.value(m)))
	}
	return printFacts(r.env.Stdout, append(details, r.details(m)...))
}

func printFacts(w io.Writer, details []detail) error {
	t := newTable(w)
	for _, d := range details {
		title := d.title + ":"
		for _, line := range d.lines {
			if line != "" {
				t.add(title, line)
				title = ""
			}
		}
	}
	return t.flush()
}

// printList prints messages as they come. If they end in an error, the JSON is
// left unfinished, so that no program takes it for the whole list.
func (r resource[M]) printList(messages iter.Seq2[M, error]) error {
	if r.output == formatJSON {
		return printJSONList(bufio.NewWriter(r.env.Stdout), r.noun+"s", messages)
	}
	t := newTable(r.env.Stdout)
	t.add(r.header()...)
	for m, err := range messages {
		if err != nil {
			return err
		}
		t.add(r.row(m)...)
		if t.err != nil {
			break
		}
	}
	return t.flush()
}

// printWritten prints the result of a create or an update.
func (r resource[M]) printWritten(w *write, m M) error {
	defer r.noteDryRun(w)
	if r.output == formatJSON {
		return printJSON(r.env.Stdout, m)
	}
	return r.printList(func(yield func(M, error) bool) { yield(m, nil) })
}

// printWithSecret is printWritten for a result that has a secret, which alone goes to standard output.
func (r resource[M]) printWithSecret(w *write, m M, secret string) error {
	if r.output == formatJSON {
		return r.printWritten(w, m)
	}
	if !w.dryRun {
		if _, err := fmt.Fprintln(r.env.Stdout, printable(secret)); err != nil {
			return err
		}
	}
	r.env.Stdout = r.env.Stderr // the rest is for the person, not for $(...)
	return r.printWritten(w, m)
}

// printDeleted prints the result of a delete, which is empty if nothing had the name.
func (r resource[M]) printDeleted(w *write, done, name string, m M) error {
	defer r.noteDryRun(w)
	if r.output == formatJSON {
		return printJSON(r.env.Stdout, m)
	}
	switch {
	case m.GetName() == "":
		done = "does not exist"
	case w.dryRun:
		done = "would be " + done
	}
	label := short(name)
	if tenant := parent(cmp.Or(m.GetName(), name)); r.unqualified && tenant != anyTenant {
		label += " of tenant " + short(tenant)
	}
	_, err := fmt.Fprintln(r.env.Stdout, r.noun, printable(label), done)
	return err
}

func (c *client) noteDryRun(w *write) {
	if w.dryRun {
		c.notef("dry run: nothing was written")
	}
}

func (r resource[M]) header() []string {
	cells := make([]string, len(r.columns))
	for i, col := range r.columns {
		cells[i] = strings.ToUpper(col.title)
	}
	return cells
}

func (r resource[M]) row(m M) []string {
	cells := make([]string, len(r.columns))
	for i, col := range r.columns {
		cells[i] = col.value(m)
		if cells[i] == "" {
			cells[i] = "-" // so that the columns after it can be counted
		}
	}
	return cells
}

// A versioned message can be changed after it is created.
type versioned interface {
	GetCreateTime() *timestamppb.Timestamp
	GetUpdateTime() *timestamppb.Timestamp
	GetEtag() string
}

// withHistory returns details followed by those that all versioned messages have.
func withHistory(m versioned, details ...detail) []detail {
	return append(details,
		fact("Created", timestamp(m.GetCreateTime())),
		fact("Updated", timestamp(m.GetUpdateTime())),
		fact("Etag", m.GetEtag()),
	)
}

func timestamp(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}

type enum interface {
	protoreflect.Enum
	fmt.Stringer
}

// word returns an enum's value as a flag would take it, or "" if it is unset.
func word(e enum) string {
	if e.Number() == 0 {
		return ""
	}
	return strings.ReplaceAll(strings.ToLower(e.String()), "_", "-")
}

// number returns n, or "" if it is unset.
func number[N int32 | int64](n N) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

// pairs returns the entries of m in order, each with sep after its key.
func pairs(m map[string]string, sep string) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		lines = append(lines, key+sep+m[key])
	}
	return lines
}
