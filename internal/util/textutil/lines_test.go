package textutil

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readLines(r io.Reader, limit int) (all []Line, _ error) {
	lines, err := NewLines(r, limit)
	for err == nil {
		var line Line
		line, err = lines.Next()
		if err == nil {
			all = append(all, line)
		}
	}
	if errors.Is(err, io.EOF) {
		return all, nil
	}
	return all, err
}

func TestLines(t *testing.T) {
	for _, tt := range []struct {
		name, file string
		last       Line
		err        string
	}{
		{name: "mixed endings", file: "a\r\n\rb\nc", last: Line{Number: 4, Text: "c"}},
		{name: "UTF-16", file: encode(binary.BigEndian, "a\r\ncafé 🙂\r\n"), last: Line{Number: 2, Text: "café 🙂"}},
		{name: "Windows-1252", file: "a\ncaf\xe9 \x80\n", last: Line{Number: 2, Text: "café €", Guessed: true}},
		{name: "damaged UTF-8", file: "é\ncaf\xe9\n", last: Line{Number: 2, Text: "caf\xe9", Garbled: true}},
		{name: "damaged after a mark", file: bom + "a\ncaf\xe9\n", last: Line{Number: 2, Text: "caf\xe9", Garbled: true}},
		{name: "a stray NUL", file: "first line\nsecond\x00\n", last: Line{Number: 2, Text: "second\x00", Garbled: true}},
		{name: "a long line", file: "a\n" + strings.Repeat("b", 2000), last: Line{Number: 1, Text: "a"}, err: "line 2 is longer than the limit of 1 KiB"},
		{name: "a workbook", file: "PK\x03\x04", err: "it is a workbook"},
	} {
		lines, err := readLines(iotest.OneByteReader(strings.NewReader(tt.file)), 1024)
		lines = slices.Insert(lines, 0, Line{})
		if last := lines[len(lines)-1]; last != tt.last || (err == nil) != (tt.err == "") || err != nil && !strings.HasPrefix(err.Error(), tt.err) {
			t.Errorf("%s: got %+v, %v; want %+v, %q", tt.name, last, err, tt.last, tt.err)
		}
	}
}

func TestHalfALineIsNotReadWhenTheRestFails(t *testing.T) {
	failure := errors.New("disk gone")
	lines, err := readLines(io.MultiReader(strings.NewReader(strings.Repeat("a.example.com\n", 30)+"b.example.co"), iotest.ErrReader(failure)), 1024)
	if len(lines) != 30 || !errors.Is(err, failure) {
		t.Errorf("got %d lines and %v", len(lines), err)
	}
}
