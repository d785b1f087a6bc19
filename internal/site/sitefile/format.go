package sitefile

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// Format returns a site's configuration or a policy as YAML that reads back as it. Equal
// ones give equal bytes.
func Format(config proto.Message) ([]byte, error) {
	root, err := Document(config)
	if err != nil {
		return nil, err
	}
	return Encode(root)
}

// Encode returns a document as [Format] writes it.
func Encode(root *yaml.Node) ([]byte, error) {
	var file bytes.Buffer
	encoder := yaml.NewEncoder(&file)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	return file.Bytes(), nil
}

// Document returns m as a mapping, for a file that holds more than m.
func Document(m proto.Message) (*yaml.Node, error) {
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	root, err := readJSON(string(text))
	if err == nil {
		respell(root, m.ProtoReflect().Descriptor())
	}
	return root, err
}

// respell writes a message's times and enums as people do, where JSON has "3600s"
// and "HTTP2".
func respell(n *yaml.Node, desc protoreflect.MessageDescriptor) {
	if desc.ParentFile().Package() == "google.protobuf" {
		if d, ok := timeutil.ParseDuration(n.Value); ok && desc.Name() == "Duration" {
			n.Value, n.Style = timeutil.FormatDuration(d), 0
		}
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		fd, values := field(desc, pair[0].Value), pair[1:]
		switch {
		case fd.IsList():
			values = pair[1].Content
		case fd.IsMap():
			fd, values = fd.MapValue(), nil
			for entry := range slices.Chunk(pair[1].Content, 2) {
				values = append(values, entry[1])
			}
		}
		for _, value := range values {
			if fd.Enum() != nil {
				value.Value = strings.ToLower(value.Value)
			} else if fd.Message() != nil {
				respell(value, fd.Message())
			}
		}
	}
}

// Text returns text as a value in a document.
func Text(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tagString, Value: text, Style: styleOf(text)}
}

var (
	plainText = regexp.MustCompile(`^[A-Za-z/][ -~]*$`)
	blockText = regexp.MustCompile(`^([!-~][ -~]*\n)+$`) // such as PEM
)

// styleOf returns a way to write text that any YAML reader takes for that text.
// The encoder adds quotes of its own where YAML 1.2 needs them.
func styleOf(text string) yaml.Style {
	_, isBoolean := booleans[strings.ToLower(text)]
	switch {
	case plainText.MatchString(text) && !isBoolean:
		return 0
	case blockText.MatchString(text):
		return yaml.LiteralStyle
	}
	return yaml.DoubleQuotedStyle
}
