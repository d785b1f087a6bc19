package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func read(file string) (rows []Row, _ error) {
	lines, err := textutil.NewLines(strings.NewReader(file), MaxRowBytes)
	if err != nil {
		return nil, err
	}
	for r := NewReader(lines); ; {
		row, err := r.Next()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
}

var readings = map[string]string{
	"a, b ,\u00a0c\u200b\n":         `1:["a" "b" "c"]`,
	` "a,b" , "say ""hi""" ,5" ,`:   `1:["a,b" "say \"hi\"" "5\"" ""]`,
	"\"a\r\nb\",c\r\nd":             `1:["a\nb" "c"] 3:["d"]`,
	"\"open,x\nb,y\nc,z":            `1:bad 2:["b" "y"] 3:["c" "z"]`,
	"\"open,x\nb,y\n\"c\",z\nd":     `1:bad 2:["b" "y"] 3:["c" "z"] 4:["d"]`,
	"\"a\"b,c\nd":                   `1:bad 2:["d"]`,
	"é\n\"two\nlines \xff\",a\nb\n": `1:["é"] 2:bad 4:["b"]`,
}

func TestReader(t *testing.T) {
	for file, want := range readings {
		rows, err := read(file)
		var got []string
		for _, row := range rows {
			if row.Err != nil {
				got = append(got, fmt.Sprintf("%d:bad", row.Line))
			} else {
				got = append(got, fmt.Sprintf("%d:%q", row.Line, row.Cells))
			}
		}
		if strings.Join(got, " ") != want || err != nil {
			t.Errorf("%q:\n got %s, %v\nwant %s", file, got, err, want)
		}
	}
}

// FuzzReader checks that every line of a file is in exactly one row.
func FuzzReader(f *testing.F) {
	for file := range readings {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		rows, _ := read(file)
		next := 1
		for _, row := range rows {
			if row.Line != next || row.LastLine < row.Line || (row.Err == nil) == (row.Cells == nil) {
				t.Fatalf("after line %d came %+v", next-1, row)
			}
			next = row.LastLine + 1
		}
	})
}

var (
	unsafe = []string{"=1+1", "+a", "-a", "@a", "＝a", "\ta", " a", "a ", "'a", "007", "1e5", "1-2", "mar-1", "12:30", "5%", "TRUE", "#N/A"}
	safe   = []string{"acme", "shop.example.com", "*.example.com", "1st", "O'Neil", "a,b", `a"b`, "a\nb", "marketing-1x", "dogs'"}
)

func TestProtectMarksOnlyWhatASpreadsheetWouldChange(t *testing.T) {
	for _, text := range slices.Concat(unsafe, safe) {
		if got := Protect(text); strings.HasPrefix(got, "'") != slices.Contains(unsafe, text) {
			t.Errorf("%q became %q", text, got)
		}
	}
	if got := Text("'t Hoekje"); got != "'t Hoekje" {
		t.Errorf("a person's apostrophe was lost: %q", got)
	}
}

// FuzzProtect checks that text comes back as it was, and that other programs read the same cells.
func FuzzProtect(f *testing.F) {
	for _, text := range slices.Concat(unsafe, safe) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\r") || strings.Contains(text, "\n\ufeff") {
			t.Skip("no stored text has these")
		}
		cells := []string{"first", Protect(text)}
		file := string(AppendRow(nil, cells))
		if rows, err := read(file); err != nil || len(rows) != 1 || !slices.Equal(rows[0].Cells, cells) || Text(cells[1]) != text {
			t.Errorf("%q was written as %q, and read as %+v, %v", text, file, rows, err)
		}
		if got, err := csv.NewReader(strings.NewReader(file)).Read(); !slices.Equal(got, cells) {
			t.Errorf("encoding/csv read %q as %q, %v", file, got, err)
		}
	})
}
