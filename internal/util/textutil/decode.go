package textutil

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bom = "\ufeff"

var errBinary = errors.New("the file is binary, or text in an unsupported encoding; save it as UTF-8")

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode returns the text of a file as valid UTF-8 with no byte order mark and
// with "\n" ending its lines. It reads UTF-8 and UTF-16 of either byte order,
// marked or not. It does not guess at legacy code pages, since a wrong guess
// would change the text silently. Errors never quote the file.
func Decode(file []byte) (string, error) {
	decoder, isUTF16 := decoderFor(file)
	text, _, err := transform.String(decoder, string(file))
	if err != nil || isUTF16 && strings.ContainsRune(text, utf8.RuneError) {
		return "", errors.New("the file looks like UTF-16 but is damaged or cut short; save it as UTF-8")
	}
	text = newlines.Replace(strings.TrimLeft(text, bom))

	if strings.Contains(text, "\x00") {
		return "", errBinary
	}
	if !utf8.ValidString(text) {
		return "", fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", firstInvalidLine(text))
	}
	return text, nil
}

// decoderFor returns what turns a file with some start into UTF-8. Anything but UTF-16 passes as it is.
//
// No library recognises UTF-16 that lacks a byte order mark. Its ASCII characters give it
// away, as every other byte of those is zero.
func decoderFor(start []byte) (decoder transform.Transformer, isUTF16 bool) {
	var zeros [2]int // at even and at odd offsets
	for i, b := range start {
		if b == 0 {
			zeros[i%2]++
		}
	}
	order := unicode.LittleEndian
	if zeros[0] > zeros[1] {
		order = unicode.BigEndian
	}
	marked := bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff"))
	if !marked && max(zeros[0], zeros[1])-min(zeros[0], zeros[1]) <= len(start)/8 {
		return transform.Nop, false
	}
	return unicode.UTF16(order, unicode.UseBOM).NewDecoder(), true
}

func firstInvalidLine(text string) int {
	n := 1
	for line := range strings.Lines(text) {
		if !utf8.ValidString(line) {
			break
		}
		n++
	}
	return n
}
