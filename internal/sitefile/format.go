package sitefile

import (
	"bytes"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Format returns config as YAML that [Parse] reads back. Equal configurations
// give equal bytes.
func Format(config *shinglev1.SiteConfig) ([]byte, error) {
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(config)
	if err != nil {
		return nil, err
	}
	root, err := readJSON(string(text))
	if err != nil {
		return nil, err
	}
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
