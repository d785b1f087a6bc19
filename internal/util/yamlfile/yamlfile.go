// Package yamlfile reads YAML that a person wrote, and explains what is wrong with it.
package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ErrSecondDocument is the error for a file of several documents.
var ErrSecondDocument = errors.New("a second document starts here")

// Read returns the one document in text, or nil if there is none. Errors start with
// the line where one is known.
func Read(text string) (*yaml.Node, error) {
	switch docs, err := documents(text); {
	case len(docs) > 1:
		return nil, fmt.Errorf("line %d: %w", docs[1].Line, ErrSecondDocument)
	case err != nil, len(docs) == 0:
		return nil, err
	default:
		return docs[0].Content[0], nil
	}
}

// ReadAll is [Read] for any number of documents.
func ReadAll(text string) ([]*yaml.Node, error) {
	docs, err := documents(text)
	for i, doc := range docs {
		docs[i] = doc.Content[0]
	}
	return docs, err
}

// documents returns those that come before any error.
func documents(text string) (docs []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return docs, nil
		case err != nil:
			return docs, syntaxError(text, err)
		case !IsNull(doc.Content[0]): // as it is after a final "---"
			docs = append(docs, &doc)
		}
	}
}

// IsNull reports whether n stands for no value.
func IsNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// Resolve returns what n is an alias of, or else n.
func Resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// pitfalls are common mistakes that the YAML parser explains badly, or blames on
// another line. Each is looked for only in a file that failed, since a block of
// text may hold anything.
var pitfalls = []struct {
	line  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^ *\t`), "indented with a tab, which YAML does not allow; use spaces"},
	{regexp.MustCompile(`^[ -]*` + oddSpace + `|^[^#"']*:` + oddSpace), OddSpaceCause},
	{regexp.MustCompile("^ *```"), "this is a Markdown fence; keep only what is between the fences"},
	{regexp.MustCompile(`^ *(//|/\*)`), `JSON has no comments, and those of YAML start with "#"`},
	{regexp.MustCompile(`^[^#"']*[:,-] +\[?\[[0-9a-fA-F:]+\]:\d`), `an IPv6 address needs quotes, as in "[::]:443"`},
}

// To YAML, the spaces that come with text pasted from a web page are letters.
const oddSpace = `[^\P{Zs} ]`

// OddSpaceCause explains a node for which [HasOddSpace] is true.
const OddSpaceCause = "has a no-break or other special space; use plain spaces"

var anyOddSpace = regexp.MustCompile(oddSpace)

// HasOddSpace reports whether n is unquoted text with a space that YAML did not take for one.
func HasOddSpace(n *yaml.Node) bool { return n.Style == 0 && anyOddSpace.MatchString(n.Value) }

// syntaxError rewords an error of the YAML parser.
func syntaxError(text string, err error) error {
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
			line := 1 + strings.Count(text[:syntax.Offset-1], "\n")
			return fmt.Errorf("line %d: not valid JSON: %w", line, syntax)
		}
	}
	for i, line := range strings.Split(text, "\n") {
		for _, p := range pitfalls {
			if p.line.MatchString(line) {
				return fmt.Errorf("line %d: %s", i+1, p.cause)
			}
		}
	}
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if line, rest, _ := strings.Cut(cause, ": "); strings.HasPrefix(line, "line ") {
		return fmt.Errorf("near %s: not valid YAML: %s", line, rest)
	}
	return fmt.Errorf("not valid YAML: %s", cause)
}
