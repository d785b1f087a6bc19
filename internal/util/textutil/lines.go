package textutil

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/transform"
)

const (
	sniffBytes  = 256
	bufferBytes = 64 << 10
)

// A Line is one line of a file, without its ending.
type Line struct {
	Number int // from 1
	Text   string
	// Garbled is set if the line is not text in the file's encoding.
	Garbled bool
	// Guessed is set if the line is not UTF-8, and was read as Windows-1252.
	Guessed bool
}

// Lines reads a file of any size as [Decode] would, a line at a time. It also reads
// Windows-1252, in which Excel saves CSV, unless the file has shown itself to be Unicode.
type Lines struct {
	scanner *bufio.Scanner
	utf16   bool
	unicode bool // a line so far was valid UTF-8, and more than ASCII
	limit   int
	number  int
	offset  int64 // in the text as UTF-8
	skipLF  bool  // the last line ended in a CR, with which an LF may belong
}

// Containers that people take for text, by their first bytes.
var containers = []struct{ magic, advice string }{
	{"PK\x03\x04", "it is a workbook such as .xlsx or .ods, or a zip archive; save the sheet as CSV (UTF-8)"},
	{"\xd0\xcf\x11\xe0", "it is an .xls workbook; save the sheet as CSV (UTF-8)"},
	{"\x1f\x8b", "it is compressed; unpack it with gunzip"},
}

// NewLines reads the start of r. Its lines may be up to limit bytes long.
func NewLines(r io.Reader, limit int) (*Lines, error) {
	start := make([]byte, sniffBytes)
	n, err := io.ReadFull(r, start)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	start = start[:n]
	for _, c := range containers {
		if bytes.HasPrefix(start, []byte(c.magic)) {
			return nil, errors.New(c.advice)
		}
	}
	if err != nil {
		r = bytes.NewReader(start) // a terminal would wait for a second end
	} else {
		r = io.MultiReader(bytes.NewReader(start), r)
	}

	decoder, isUTF16 := decoderFor(start)
	l := &Lines{scanner: bufio.NewScanner(transform.NewReader(r, decoder)), utf16: isUTF16, limit: limit}
	l.scanner.Buffer(make([]byte, min(bufferBytes, limit)), limit)
	l.scanner.Split(l.split)
	return l, nil
}

func (l *Lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if l.skipLF && bytes.HasPrefix(data, []byte("\n")) {
		advance, data = 1, data[1:]
	}
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = len(data)
	}
	if cr := bytes.IndexByte(data[:end], '\r'); cr >= 0 {
		end = cr
	}
	switch {
	case end < len(data):
		l.skipLF, l.offset = data[end] == '\r', l.offset+int64(advance+end+1)
		return advance + end + 1, data[:end], nil
	case atEOF && end > 0 && l.scanner.Err() == nil: // a failed read leaves half a line
		l.offset += int64(advance + end)
		return advance + end, data, nil
	}
	return 0, nil, nil
}

// Offset returns about how many bytes of the file the lines so far have taken.
func (l *Lines) Offset() int64 {
	if l.utf16 {
		return 2 * l.offset
	}
	return l.offset
}

// Next returns the next line, or [io.EOF]. After any error there are no more.
func (l *Lines) Next() (Line, error) {
	if !l.scanner.Scan() {
		switch err := l.scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			return Line{}, fmt.Errorf("line %d is longer than the limit of %d KiB", l.number+1, l.limit>>10)
		case err != nil:
			return Line{}, err
		}
		return Line{}, io.EOF
	}
	l.number++
	line := Line{Number: l.number, Text: l.scanner.Text()}
	switch valid := utf8.ValidString(line.Text); {
	case strings.Contains(line.Text, "\x00"):
		if l.number == 1 {
			return Line{}, errBinary
		}
		line.Garbled = true
	case valid:
		l.unicode = l.unicode || utf8.RuneCountInString(line.Text) < len(line.Text)
		line.Garbled = l.utf16 && strings.ContainsRune(line.Text, utf8.RuneError)
	case l.unicode || strings.HasPrefix(line.Text, bom):
		line.Garbled = true
	default:
		text, err := charmap.Windows1252.NewDecoder().String(line.Text)
		line.Text, line.Guessed, line.Garbled = text, true, err != nil || strings.ContainsRune(text, utf8.RuneError)
	}
	line.Text = strings.TrimLeft(line.Text, bom) // files that were joined have several
	return line, nil
}
