package redirectfile

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

var shop = hostname.MustParse("shop.test")

const clean = "from,to,status\n/caf%C3%A9,/tea,301\n/sale,https://outlet.test/,302\n"

func TestAFileAsPeopleSaveItReadsAsACleanOne(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("Old URL\tNew URL\tType\r\n/café\t/tea\t\r\n/sale\thttps://outlet.test\t302\r\n")
	for name, file := range map[string]string{
		"clean":        clean,
		"no headings":  "/café,/tea\n/sale,https://outlet.test/,302",
		"Excel":        "\ufeffsep=;\r\nRedirect from;Redirect to;Status code\r\n/café;/tea;301,0\r\n/sale;https://outlet.test/;302 Found\r\n;;\r\n",
		"Unicode text": utf16,
		"other order":  "# from the old shop\nNotes,Target URL,Code,Source\n\"a, b\",/tea,permanent,https://shop.test/café\n\n,https://outlet.test/,temporary, /sale \n",
		"joined":       "from,to,status\n/café,/tea,301\nFrom,To,Status\n/sale,https://outlet.test/,302\n",
	} {
		list, err := Parse([]byte(file), shop)
		if got := strings.ReplaceAll(string(Format(list)), "\r", ""); err != nil || got != clean {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestFaultsAreGivenByLine(t *testing.T) {
	for file, want := range map[string]string{
		"from,to\n/a,/b\n\n/a,/c\n":  "line 4: from: is a duplicate of line 2",
		"/a,/b\n/b,/a\n/c,d\n":       "2 faults, so nothing is changed:\n  line 1: to: leads to line 2",
		"/a,/b,200\n":                "line 1: status: ",
		"/a,/b?x=1,2\n":              "line 1: status: \"2\" is not one",
		"from,to\n/a,/b,c\n":         "line 2: it has more than 2 cells",
		"from,old,to\n":              `the headings "from" and "old" name the same column`,
		"name,price\nteapot,7\n":     "line 1: expected the headings",
		"from,to\n":                  "the file has no redirects",
		"":                           "the file has no redirects",
		strings.Repeat("/a,b\n", 60): "line 1: expected the headings",
		"from,to\n" + strings.Repeat("/a,b\n", 60): "and 10 more",
	} {
		if _, err := Parse([]byte(file), shop); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", file, err, want)
		}
	}
}
