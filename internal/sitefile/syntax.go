package sitefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML's names for the kinds of scalar that need telling apart.
const (
	tagNull   = "!!null"
	tagString = "!!str"
	tagMerge  = "!!merge"
)

// readDocument returns the one document of a file.
func readDocument(text string) (*yaml.Node, error) {
	if json.Valid([]byte(text)) {
		return readJSON(text)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New(`the file is empty; a site needs at least "origins"`)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(text, err)
		case doc.Content[0].ShortTag() == tagNull: // such as after a final "---"
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document starts here; give each site a file of its own", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

// pitfalls are common mistakes that the YAML parser explains badly, or blames on
// another line. Each is looked for only in a file that failed, since a block of
// text may hold anything.
var pitfalls = []struct {
	line  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^ *\t`), "indented with a tab, which YAML does not allow; use spaces"},
	{regexp.MustCompile(`^[ -]*` + oddSpace + `|^[^#"']*:` + oddSpace), oddSpaceCause},
	{regexp.MustCompile("^ *```"), "this is a Markdown fence; keep only what is between the fences"},
	{regexp.MustCompile(`^ *(//|/\*)`), `JSON has no comments, and those of YAML start with "#"`},
}

// To YAML, the spaces that come with text pasted from a web page are letters.
const (
	oddSpace      = `[^\P{Zs} ]`
	oddSpaceCause = "has a no-break or other special space; use plain spaces"
)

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

// readJSON returns valid JSON as YAML nodes. The YAML parser would read most of
// it, but not all: it refuses surrogate pairs, for one.
func readJSON(text string) (*yaml.Node, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{new(yaml.Node)} // the document, then its unclosed objects and arrays
	line, offset := 1, int64(0)
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return open[0].Content[0], nil
		} else if err != nil {
			return nil, err
		}
		line += strings.Count(text[offset:decoder.InputOffset()], "\n")
		offset = decoder.InputOffset()

		parent, node := open[len(open)-1], &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token := token.(type) {
		case json.Delim:
			switch token {
			case '{':
				node.Kind, open = yaml.MappingNode, append(open, node)
			case '[':
				node.Kind, open = yaml.SequenceNode, append(open, node)
			default:
				open = open[:len(open)-1]
				continue
			}
		case string:
			node.Tag, node.Value, node.Style = tagString, token, styleOf(token)
		case json.Number:
			node.Value = token.String()
		case bool:
			node.Value = strconv.FormatBool(token)
		case nil:
			node.Tag, node.Value = tagNull, "null"
		}
		parent.Content = append(parent.Content, node)
	}
}
