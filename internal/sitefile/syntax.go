package sitefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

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

// syntaxError rewords an error of the YAML parser, which blames bad indentation
// on the wrong line, and a JSON mistake on the start of its object.
func syntaxError(text string, err error) error {
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
			line := 1 + strings.Count(text[:syntax.Offset-1], "\n")
			return fmt.Errorf("line %d: not valid JSON: %w", line, syntax)
		}
	}
	for i, line := range strings.Split(text, "\n") {
		if rest := []rune(strings.TrimLeft(line, " ")); len(rest) > 0 && unicode.IsSpace(rest[0]) {
			return indentationError(i+1, rest[0])
		}
	}
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if line, rest, _ := strings.Cut(cause, ": "); strings.HasPrefix(line, "line ") {
		return fmt.Errorf("near %s: not valid YAML: %s", line, rest)
	}
	return fmt.Errorf("not valid YAML: %s", cause)
}

func indentationError(line int, space rune) error {
	what := fmt.Sprintf("the character %U", space)
	if space == '\t' {
		what = "a tab"
	}
	return fmt.Errorf("line %d: indented with %s, which YAML does not allow; use plain spaces", line, what)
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
