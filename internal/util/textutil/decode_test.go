package textutil

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
)

func encode(order binary.AppendByteOrder, s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestDecode(t *testing.T) {
	const text = "name: café 一 🙂\nnext: 1\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for _, tt := range []struct{ name, file, want string }{
		{"empty", "", ""},
		{"UTF-8", text, text},
		{"UTF-8 marked", bom + text, text},
		{"CRLF", crlf, text},
		{"CR", strings.ReplaceAll(text, "\n", "\r"), text},
		{"UTF-16LE marked", encode(binary.LittleEndian, bom+crlf), text},
		{"UTF-16BE marked", encode(binary.BigEndian, bom+text), text},
		{"UTF-16LE", encode(binary.LittleEndian, text), text},
		{"UTF-16BE", encode(binary.BigEndian, crlf), text},
		{"only a mark", "\xff\xfe", ""},
	} {
		if got, err := Decode([]byte(tt.file)); got != tt.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", tt.name, got, err, tt.want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for _, tt := range []struct{ name, file, want string }{
		{"Latin-1", "a\r\nb\r\ncaf\xe9\r\n", "line 3 is not valid UTF-8"},
		{"binary", "\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00", "binary"},
		{"UTF-32", "\xff\xfe\x00\x00a\x00\x00\x00", "unsupported encoding"},
		{"half a unit", "\xff\xfea\x00b", "cut short"},
		{"half a pair", "\xff\xfe\x3d\xd8", "cut short"},
		{"broken pair", "\xff\xfe\x3d\xd8a\x00", "damaged"},
	} {
		if got, err := Decode([]byte(tt.file)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %q, %v; want an error with %q", tt.name, got, err, tt.want)
		}
	}
}
