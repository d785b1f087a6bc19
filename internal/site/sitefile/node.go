package sitefile

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/yamlfile"
)

// A Node is a part of a file whose outline is no message's, though it holds messages. Its
// errors start with the line.
type Node struct{ element }

// A Field is an entry of a mapping.
type Field struct {
	Key string
	Node
	written *yaml.Node // the key
}

// Documents returns those of a YAML or JSON file. Its aliases may expand it to limit bytes.
func Documents(file []byte, limit int) ([]Node, error) {
	text, err := textutil.Decode(file)
	if err != nil {
		return nil, err
	}
	roots := make([]*yaml.Node, 1)
	if json.Valid([]byte(text)) {
		roots[0], err = readJSON(text)
	} else {
		roots, err = yamlfile.ReadAll(text)
	}
	if err != nil {
		return nil, err
	}
	nodes := make([]Node, len(roots))
	for i, root := range roots {
		nodes[i].node = root
	}
	return nodes, element{node: &yaml.Node{Content: roots}}.checkExpansion(limit)
}

// Line returns where n starts.
func (n Node) Line() int { return n.node.Line }

// Errorf returns an error about n.
func (n Node) Errorf(format string, args ...any) error { return n.errorf(format, args...) }

// IsNull reports whether n stands for no value.
func (n Node) IsNull() bool { return n.isNull() }

// IsText reports whether n is one value, and no list or mapping.
func (n Node) IsText() bool { return n.node.Kind == yaml.ScalarNode && !n.isNull() }

// Text returns n as it is written, whatever type YAML would have given it.
func (n Node) Text() (string, error) {
	if !n.IsText() {
		return "", n.expected("text")
	}
	return strings.TrimSpace(n.node.Value), nil
}

// Items returns those of a list.
func (n Node) Items() ([]Node, error) {
	items, err := n.items()
	nodes := make([]Node, len(items))
	for i, item := range items {
		nodes[i] = Node{item}
	}
	return nodes, err
}

var capital = regexp.MustCompile(`\B[A-Z]`)

// snakeCase takes the other spelling that a message's fields have.
func snakeCase(key string) string {
	if strings.ToLower(key) == key { // which spares a large file the expression
		return key
	}
	return strings.ToLower(capital.ReplaceAllString(key, "_$0"))
}

// Fields returns the entries of a mapping, with their keys in snake_case.
func (n Node) Fields() ([]Field, error) {
	entries, err := n.entriesBy(snakeCase)
	fields := make([]Field, len(entries))
	for i, e := range entries {
		fields[i] = Field{snakeCase(e.key.Value), Node{e.element}, e.key}
	}
	return fields, err
}

// Unknown returns the error for a field whose key is none of those known.
func (f Field) Unknown(known []string) error {
	return fmt.Errorf("line %d: unknown field %.40q; %s", f.written.Line, f.written.Value, suggestAmong(known, f.written.Value))
}

// Decode sets the fields of m that n gives.
func (n Node) Decode(m proto.Message) error { return n.decodeMessage(m.ProtoReflect()) }

// DecodeField sets one field of m to n.
func (n Node) DecodeField(m proto.Message, name string) error {
	return n.decodeField(m.ProtoReflect(), m.ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(name)))
}

// pathStep matches the first step of a path such as `origins["app"].urls[1]`.
var pathStep = regexp.MustCompile(`^(?:\.?(\w+)|\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\])`)

// LineOf returns the line of the field at a path of the API's, or of as much of the path as n has.
func (n Node) LineOf(path string) int {
	at, line := n.element, n.Line()
	for m := pathStep.FindStringSubmatch(path); m != nil; m = pathStep.FindStringSubmatch(path) {
		path = path[len(m[0]):]
		items, _ := at.items() // with an error there are none
		entries, _ := at.entries()
		key, _ := strconv.Unquote(m[3])
		if i, err := strconv.Atoi(m[2]); err == nil && i < len(items) {
			at, line = items[i], items[i].node.Line
		} else if i := slices.IndexFunc(entries, func(e entry) bool { return e.key.Value == key || snakeCase(e.key.Value) == m[1] }); i >= 0 {
			at, line = entries[i].element, entries[i].key.Line
		} else {
			break
		}
	}
	return line
}
