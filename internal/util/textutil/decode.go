package textutil

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const bom = "\ufeff"

var errBinary = errors.New("the file is binary, or text in an unsupported encoding; save it as UTF-8")

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode returns the text of a file as valid UTF-8 with no byte order mark and
// with "\n" ending its lines. It reads UTF-8 and UTF-16 of either byte order,
// marked or not. It does not guess at legacy code pages, since a wrong guess
// would change the text silently. Errors never quote the file.
func Decode(file []byte) (string, error) {
	text := string(file)
	if order := utf16Order(file); order != nil {
		var err error
		text, err = decodeUTF16(file, order)
		if err != nil {
			return "", err
		}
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

// utf16Order returns the byte order of a UTF-16 file, or nil for any other.
// Without a mark it relies on ASCII, whose high bytes are zero, being common.
func utf16Order(file []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(file, []byte{0xff, 0xfe}):
		return binary.LittleEndian
	case bytes.HasPrefix(file, []byte{0xfe, 0xff}):
		return binary.BigEndian
	}
	var zeros [2]int // at even and at odd offsets
	for i, b := range file {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch quarter := len(file) / 2 / 4; {
	case zeros[1]-zeros[0] > quarter:
		return binary.LittleEndian
	case zeros[0]-zeros[1] > quarter:
		return binary.BigEndian
	}
	return nil
}

func decodeUTF16(file []byte, order binary.ByteOrder) (string, error) {
	errDamaged := errors.New("the file looks like UTF-16 but is damaged or cut short; save it as UTF-8")
	if len(file)%2 != 0 {
		return "", errDamaged
	}
	var text strings.Builder
	for ; len(file) > 0; file = file[2:] {
		r := rune(order.Uint16(file))
		if utf16.IsSurrogate(r) {
			file = file[2:]
			if len(file) == 0 {
				return "", errDamaged
			}
			r = utf16.DecodeRune(r, rune(order.Uint16(file)))
			if r == utf8.RuneError {
				return "", errDamaged
			}
		}
		text.WriteRune(r)
	}
	return text.String(), nil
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
