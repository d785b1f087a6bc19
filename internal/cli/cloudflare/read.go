package cloudflare

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxFileBytes is some 150,000 hostnames in one file, with their lines indented.
const maxFileBytes = 512 << 20

// Read adds a file to the list. It may hold one response or several, one after the other or in
// a JSON list, or the hostnames alone. After an error the list is of no use.
func (l *List) Read(name string, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxFileBytes {
		return fmt.Errorf("it is larger than the limit of %d MiB; save the pages in several files", maxFileBytes>>20)
	}
	text, err := textutil.Decode(data)
	if err != nil {
		return err
	}
	// Files that were joined have a byte order mark for each.
	text = strings.ReplaceAll(text, "\n\ufeff", "\n")
	if strings.TrimSpace(text) == "" {
		return errors.New("it is empty; save the page again")
	}
	f := &file{list: l, text: []byte(text), place: Place{File: name, Line: 1}}
	return f.each(value{text: f.text}, false, f.add)
}

// A file is one that is being read.
type file struct {
	list *List
	text []byte
	// place is that of the offset counted, which only grows.
	place   Place
	counted int
}

// A value is a piece of a file's JSON.
type value struct {
	text   []byte
	offset int
	depth  int // in lists
}

func (f *file) placeOf(offset int) Place {
	offset = min(max(offset, f.counted), len(f.text))
	f.place.Line += bytes.Count(f.text[f.counted:offset], []byte("\n"))
	f.counted = offset
	return f.place
}

func (f *file) errorAt(offset int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", f.placeOf(offset).Line, fmt.Sprintf(format, args...))
}

// each calls fn for the items of a list, or else for values that follow each other.
func (f *file) each(v value, isList bool, fn func(value) error) error {
	d := json.NewDecoder(bytes.NewReader(v.text))
	if isList {
		_, _ = d.Token() // the bracket
	}
	for !isList || d.More() {
		var item json.RawMessage
		start := v.offset + int(d.InputOffset())
		switch err := d.Decode(&item); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return f.errorAt(len(bytes.TrimRight(f.text, " \t\n")), "the JSON is cut short; save the page again")
		case err != nil: // which quotes the file
			return f.errorAt(start+faultIn(f.text[start:]), "it is not JSON; save the body of Cloudflare's response, and nothing else")
		}
		if err := fn(value{item, v.offset + int(d.InputOffset()) - len(item), v.depth + 1}); err != nil {
			return err
		}
	}
	return nil
}

// faultIn returns the offset of the byte at which text stops being JSON.
func faultIn(text []byte) int {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{}))); ok {
		return int(syntax.Offset) - 1
	}
	return 0
}

// add takes a response, a hostname, or a list of either.
func (f *file) add(v value) error {
	const maxDepth = 2 // as of the results of several pages, gathered in a list
	if v.text[0] == '[' && v.depth <= maxDepth {
		return f.each(v, true, f.add)
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(v.text, &members) // what is not an object has none
	switch {
	case members["result"] != nil, members["success"] != nil:
		return f.addResponse(v)
	case members["hostname"] != nil:
		return f.addHostname(v)
	}
	return f.errorAt(v.offset, `it has neither a "result" nor a "hostname"; save the response to GET /zones/ZONE/custom_hostnames`)
}

func (f *file) addResponse(v value) error {
	var response struct {
		Success *bool `json:"success"`
		Errors  []struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"errors"`
		Result json.RawMessage `json:"result"`
		Info   pageInfo        `json:"result_info"`
	}
	switch err := json.Unmarshal(v.text, &response); {
	case err != nil:
		return f.errorAt(v.offset, "its success, errors or result_info are not as Cloudflare sends them")
	case response.Success != nil && !*response.Success && len(response.Errors) > 0:
		return f.errorAt(v.offset, "it is Cloudflare's error %d, %.200q; save the page again", response.Errors[0].Code, response.Errors[0].Message)
	case response.Success != nil && !*response.Success, len(response.Result) == 0, !bytes.ContainsAny(response.Result[:1], "[{"):
		return f.errorAt(v.offset, "it is a response with no result; save the page again")
	}
	p, before := page{Place: f.placeOf(v.offset), pageInfo: response.Info}, len(f.list.Hostnames)
	result := value{text: response.Result, offset: v.offset + bytes.Index(v.text, response.Result)}
	err := f.each(result, result.text[0] == '[', func(item value) error {
		p.items++
		return f.addHostname(item)
	})
	p.fresh = len(f.list.Hostnames) - before
	f.list.addPage(p)
	return err
}

func (f *file) addHostname(v value) error {
	var members map[string]json.RawMessage
	if json.Unmarshal(v.text, &members) != nil || members["hostname"] == nil {
		return f.errorAt(v.offset, `this result has no "hostname"; save the response to GET /zones/ZONE/custom_hostnames`)
	}
	h := &Hostname{Place: f.placeOf(v.offset)}
	h.Fields, h.Err = parseHostname(v.text)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(knownMembers, name) {
			f.list.remarkOnce(h.Place, fmt.Sprintf("ignoring %.40q here and wherever else it is, as Shingle does not know that field", name))
		}
	}
	return f.list.add(h)
}
