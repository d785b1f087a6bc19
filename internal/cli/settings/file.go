package settings

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/yamlfile"
)

const maxFile = 1 << 20

// An entry is one setting in a file.
type entry struct{ key, value *yaml.Node }

func readFile(path string) ([]entry, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the config file: %w", err)
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, fmt.Errorf("read the config file: %w", err)
	}
	entries, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return entries, nil
}

func parse(content []byte) (entries []entry, err error) {
	if len(content) > maxFile {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", maxFile>>20)
	}
	text, err := textutil.Decode(content)
	if err != nil {
		return nil, err
	}
	root, err := yamlfile.Read(text)
	if root == nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode { // and is not quoted, as it may be the key file
		return nil, fmt.Errorf("line %d: want settings as `name: value`, one a line, with a space after the colon", root.Line)
	}
	lines := make(map[string]int)
	for pair := range slices.Chunk(root.Content, 2) {
		key := pair[0]
		if yamlfile.HasOddSpace(key) {
			return nil, fmt.Errorf("line %d: %s", key.Line, yamlfile.OddSpaceCause)
		}
		if first, ok := lines[key.Value]; ok {
			return nil, fmt.Errorf("line %d: %.80q was already set on line %d", key.Line, key.Value, first)
		}
		lines[key.Value] = key.Line
		entries = append(entries, entry{key, yamlfile.Resolve(pair[1])})
	}
	return entries, nil
}

// apply sets e's flag, unless that was given in some other way.
func (e entry) apply(flags *pflag.FlagSet) error {
	name := e.key.Value
	if flags.Changed(name) {
		return nil
	}
	if flags.Lookup(name).Value.Type() == Records && e.value.Kind == yaml.SequenceNode {
		return e.applyRecords(flags)
	}
	isList := takesList(flags.Lookup(name))
	text, err := flatten(e.value, isList)
	if err == nil && (text != "" || !isList) {
		err = set(flags, name, text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// applyRecords sets e's flag once for each item of its list.
func (e entry) applyRecords(flags *pflag.FlagSet) error {
	for _, item := range e.value.Content {
		text, err := record(yamlfile.Resolve(item))
		if err == nil {
			err = set(flags, e.key.Value, text)
		}
		if err != nil {
			return fmt.Errorf("%s: the item on line %d: %w", e.key.Value, item.Line, err)
		}
	}
	return nil
}

// record is [flatten] for a mapping whose values may be lists or mappings themselves.
func record(n *yaml.Node) (string, error) {
	if n.Kind != yaml.MappingNode {
		return scalar(n)
	}
	var fields []string
	size := 0
	for pair := range slices.Chunk(n.Content, 2) {
		value := yamlfile.Resolve(pair[1])
		text, err := flatten(value, value.Kind != yaml.ScalarNode)
		if size += len(text); size > maxFile {
			err = errAliases
		}
		if err != nil {
			return "", fmt.Errorf("%.80s: %w", pair[0].Value, err)
		}
		fields = append(fields, pair[0].Value+"="+text)
	}
	return strings.Join(fields, ","), nil
}

var errAliases = fmt.Errorf("its aliases expand to more than %d MiB", maxFile>>20)

// flatten returns a value as it would follow its flag: a list as a,b and a mapping as a=1,b=2.
func flatten(n *yaml.Node, isList bool) (string, error) {
	switch {
	case isList && yamlfile.IsNull(n): // as when every item is commented out
		return "", nil
	case !isList || n.Kind == yaml.ScalarNode:
		return scalar(n)
	}
	var text strings.Builder
	for i, item := range n.Content {
		word, err := scalar(yamlfile.Resolve(item))
		switch {
		case err != nil:
			return "", fmt.Errorf("the item on line %d: %w", item.Line, err)
		case text.Len() > maxFile:
			return "", errAliases
		case n.Kind == yaml.MappingNode && i%2 == 1:
			text.WriteByte('=')
		case i > 0:
			text.WriteByte(',')
		}
		text.WriteString(word)
	}
	return text.String(), nil
}

// scalar returns text as it is written, so 1.10 and no are what the flag makes of them.
func scalar(n *yaml.Node) (string, error) {
	switch {
	case n.Kind != yaml.ScalarNode:
		return "", errors.New("want one value, not a list or a mapping")
	case yamlfile.IsNull(n):
		return "", errors.New(`it has no value; remove it, or put the value in quotes if that is empty or starts with "#"`)
	case yamlfile.HasOddSpace(n):
		return "", errors.New("it " + yamlfile.OddSpaceCause)
	}
	return strings.TrimSpace(n.Value), nil
}

// unknown returns the error for a key that no command has, with a guess at what was meant.
func (e entry) unknown(known []string, owner map[string]string, isTool bool) error {
	if e.key.Value == configFlag {
		return errors.New("a config file cannot name another")
	}
	if isTool {
		known = slices.Concat(known, slices.Sorted(maps.Keys(owner)))
	}
	// It may be written as the flag or the variable is, or be the first word of a section.
	word := strings.TrimPrefix(strings.ToUpper(strings.TrimLeft(e.key.Value, "-")), prefix)
	word = strings.ToLower(strings.ReplaceAll(word, "_", "-"))
	if e.value.Kind == yaml.MappingNode && len(e.value.Content) > 0 {
		if flat := textutil.Nearest(word+"-"+e.value.Content[0].Value, known); flat != "" {
			return fmt.Errorf("unknown setting %.80q; the file has no sections, so write %q", e.key.Value, flat)
		}
	}
	guess := textutil.Nearest(word, known)
	if i := slices.IndexFunc(known, func(name string) bool { return strings.Contains("-"+name+"-", "-"+word+"-") }); i >= 0 && guess != word {
		guess = known[i]
	}
	if guess == "" {
		return fmt.Errorf("unknown setting %.80q", e.key.Value)
	}
	return fmt.Errorf("unknown setting %.80q (did you mean %q?)", e.key.Value, guess)
}
