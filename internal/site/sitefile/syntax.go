package sitefile

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/shingle-proxy/shingle/internal/util/yamlfile"
)

// YAML's names for the kinds of scalar that need telling apart.
const (
	tagNull   = "!!null"
	tagString = "!!str"
	tagMerge  = "!!merge"
)

// readDocument returns the one document of a file, or nil if it has none.
func readDocument(text string) (*yaml.Node, error) {
	if json.Valid([]byte(text)) {
		return readJSON(text)
	}
	return yamlfile.Read(text)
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
