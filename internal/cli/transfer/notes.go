package transfer

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode"

	"github.com/shingle-proxy/shingle/internal/model"
)

// otherNotes is the key of metadata that has, as one JSON object, the members whose own keys
// or values the API does not take.
const otherNotes = "other_metadata"

// parseNotes reads a JSON object of any shape. A member that is not a string is kept as its JSON.
func (d *decoder) parseNotes(text string) (map[string]string, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &members) != nil {
		return nil, errNoteForm
	}
	notes, others := make(map[string]string, len(members)), make(map[string]json.RawMessage)
	for key, value := range members {
		switch text := jsonText(compact(value)); {
		case value[0] == 'n': // like an empty cell, null says nothing
		case !model.ValidMetadataKey(key), strings.ContainsFunc(text, unicode.IsControl):
			others[key] = value
		default:
			notes[key] = text
		}
	}
	if len(others) == 0 {
		return notes, nil
	}
	if value, taken := members[otherNotes]; taken {
		others[otherNotes] = value
	}
	var object bytes.Buffer
	encoder := json.NewEncoder(&object)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(others)
	notes[otherNotes] = strings.TrimSpace(object.String())
	d.warnings = append(d.warnings, "some of its metadata has a key or a line break that Shingle's cannot have, and is kept as JSON in the key "+otherNotes)
	return notes, err
}

// compact returns valid JSON on one line.
func compact(value json.RawMessage) json.RawMessage {
	var b bytes.Buffer
	_ = json.Compact(&b, value)
	return b.Bytes()
}

// noteAt returns the text at a path such as "customer.id", whose later steps lead into JSON, or "".
func noteAt(notes map[string]string, path string) string {
	if text, ok := notes[path]; ok {
		return text
	}
	key, rest, _ := strings.Cut(path, ".")
	if inner := membersOf(notes[key]); len(inner) > 0 {
		return noteAt(inner, rest)
	}
	if others := membersOf(notes[otherNotes]); len(others) > 0 {
		return noteAt(others, path)
	}
	return ""
}

// membersOf returns nothing for text that is not a JSON object.
func membersOf(text string) map[string]string {
	keys, values, _ := splitObject(text)
	members := make(map[string]string, len(keys))
	for i, key := range keys {
		members[key] = values[i]
	}
	return members
}
