package transfer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/cli/sheet"
)

func readJSONLines(r *sheet.Reader, yield func(record) bool) error {
	var (
		remarks   = remarker{yield: yield}
		lastKeys  []string // most lines have those of the one before
		l         layout
		odd       []string
		layoutErr error
	)
	for {
		line, err := r.Peek(0)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		r.Skip(1)
		text := sheet.Trim(line.Text)
		if isAside(text) {
			continue
		}

		rec := record{line: line.Number}
		keys, values, err := splitObject(text)
		if err == nil && !slices.Equal(keys, lastKeys) {
			lastKeys = keys
			l, odd, layoutErr = newLayout(keys)
			if !remarks.remark(line.Number, odd...) {
				return nil
			}
		}
		switch {
		case line.Garbled:
			rec.err = sheet.ErrGarbled
		case err != nil:
			rec.err = err
		case layoutErr != nil:
			rec.err = layoutErr
		case line.Guessed && !remarks.remark(line.Number, guessed):
			return nil
		default:
			l.fill(&rec, values)
		}
		if !yield(rec) {
			return nil
		}
	}
}

// splitObject returns the members of a JSON object in order, even repeated ones. A value
// is a string's text, "" for null, and otherwise its JSON.
func splitObject(text string) (keys, values []string, err error) {
	d := json.NewDecoder(strings.NewReader(text))
	malformed := func() error { // the decoder's own errors quote the line
		return fmt.Errorf("it is not one JSON object; the fault is after byte %d", d.InputOffset())
	}
	if open, err := d.Token(); err != nil || open != json.Delim('{') {
		return nil, nil, errors.New("it is not a JSON object")
	}
	for d.More() && len(keys) <= maxHeadings {
		var raw json.RawMessage
		token, err := d.Token()
		key, ok := token.(string)
		if err != nil || !ok || d.Decode(&raw) != nil {
			return nil, nil, malformed()
		}
		keys, values = append(keys, key), append(values, jsonText(raw))
	}
	if _, err := d.Token(); err != nil || strings.Trim(text[d.InputOffset():], ", \t") != "" {
		return nil, nil, malformed()
	}
	return keys, values, nil
}

func jsonText(raw json.RawMessage) (text string) {
	if (raw[0] == '"' || raw[0] == 'n') && json.Unmarshal(raw, &text) == nil {
		return text
	}
	return string(raw)
}
