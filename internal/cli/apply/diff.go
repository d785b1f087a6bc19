package apply

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// contextLines is how many unchanged lines are shown on each side of a changed one.
const contextLines = 2

// A side is a resource before or after a change.
type side struct {
	manager string
	fields  fields
}

func (s side) text(withManager bool) (string, error) {
	f := s.fields
	if withManager && s.manager != "" {
		f = append(fields{}.with(managerKey, sitefile.Text(s.manager)), f...)
	}
	if len(f) == 0 {
		return "", nil
	}
	text, err := sitefile.Encode(f.mapping())
	return string(text), err
}

func (c *Change) heading() string {
	return fmt.Sprintf("%s %s\n", map[Action]string{Create: "+", Update: "~", Delete: "-"}[c.Action], c.name)
}

// describe sets c's diff.
func (c *Change) describe(before, after side) error {
	adopted := c.Action == Update && before.manager != after.manager
	old, err := before.text(adopted)
	if err != nil {
		return err
	}
	next, err := after.text(adopted)
	if err != nil {
		return err
	}
	old, next = nameSecrets(old, next)
	lines, err := diffLines(old, next)
	c.Diff = c.heading() + outline(lines)
	return err
}

var reference = regexp.MustCompile(`sealed:[a-z]+:[a-z2-7]{16}`)

// nameSecrets replaces the references to secrets. That of a new one is made up afresh by each dry
// run, and would pass for a difference between two of them.
func nameSecrets(old, next string) (_, _ string) {
	known := reference.FindAllString(old, -1)
	name := func(ref string) string {
		if i := slices.Index(known, ref); i >= 0 {
			return fmt.Sprintf("(secret %d)", i+1)
		}
		return "(new secret)"
	}
	return reference.ReplaceAllStringFunc(old, name), reference.ReplaceAllStringFunc(next, name)
}

// diffLines returns all the lines of two texts that differ.
func diffLines(old, next string) ([]udiff.Line, error) {
	diff, err := udiff.ToUnifiedDiff("", "", old, udiff.Lines(old, next), strings.Count(old, "\n"))
	if len(diff.Hunks) == 0 {
		return nil, err
	}
	return diff.Hunks[0].Lines, err
}

// outline returns the lines that have changed, those next to them, and the keys that lead to them.
func outline(lines []udiff.Line) string {
	shown := make([]bool, len(lines))
	depth := 0 // a line that is indented less leads to one that is shown below it
	for i, line := range slices.Backward(lines) {
		near := lines[max(i-contextLines, 0):min(i+contextLines+1, len(lines))]
		indent := len(line.Content) - len(strings.TrimLeft(line.Content, " "))
		if shown[i] = indent < depth || slices.ContainsFunc(near, func(l udiff.Line) bool { return l.Kind != udiff.Equal }); shown[i] {
			depth = indent
		}
	}
	var out strings.Builder
	for i, line := range lines {
		if shown[i] {
			fmt.Fprintf(&out, "%s   %s", map[udiff.OpKind]string{udiff.Insert: "+", udiff.Delete: "-", udiff.Equal: " "}[line.Kind], line.Content)
		} else if i == 0 || shown[i-1] {
			out.WriteString("    ...\n")
		}
	}
	return out.String()
}
