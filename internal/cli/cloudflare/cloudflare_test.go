package cloudflare

import (
	"fmt"
	"strings"
	"testing"
)

// response returns page number of a list of total hostnames, two to a page.
func response(number, total int, names ...string) string {
	var items []string
	for _, name := range names {
		items = append(items, fmt.Sprintf(`{"id":"id-%[1]s","hostname":"%[1]s.test","status":"active"}`, name))
	}
	return fmt.Sprintf("{\"result\":[\n%s],\"success\":true,\"errors\":[],\"result_info\":{\"page\":%d,\"per_page\":2,\"total_count\":%d,\"total_pages\":%d}}\n",
		strings.Join(items, ",\n"), number, total, (total+1)/2)
}

// outline tells what files come to, a line for each hostname, remark or error.
func outline(files ...string) string {
	var l List
	for i, text := range files {
		if err := l.Read(fmt.Sprint("file", i+1), strings.NewReader(text)); err != nil {
			return err.Error()
		}
	}
	var lines []string
	for _, h := range l.Hostnames {
		lines = append(lines, fmt.Sprintf("%s:%d %s", h.File, h.Line, h.Name))
	}
	for _, r := range l.Remarks() {
		lines = append(lines, r.Text)
	}
	return strings.Join(lines, "\n")
}

// Each line of want starts a line of the outline.
var cases = map[string]struct {
	files []string
	want  string
}{
	"pages in any order":  {[]string{response(2, 3, "c"), response(1, 3, "a", "b"), response(3, 3)}, "file1:2 c\nfile2:2 a\nfile2:3 b"},
	"pages joined":        {[]string{"\ufeff" + response(1, 3, "a", "b") + "\ufeff" + response(2, 3, "c")}, "file1:2 a\nfile1:3 b\nfile1:5 c"},
	"pages in a list":     {[]string{"[" + response(1, 3, "a", "b") + "," + response(2, 3, "c") + "]"}, "file1:2 a\nfile1:3 b\nfile1:5 c"},
	"hostnames alone":     {[]string{"[[{\"hostname\":\"a\"}],\r\n[{\"hostname\":\"b\"}]]\r\n{\"hostname\":\"c\"}"}, "file1:1 a\nfile1:2 b\nfile1:3 c"},
	"one hostname's page": {[]string{"{\"success\":true,\n\"result\":{\"hostname\":\"a\"}}"}, "file1:2 a"},
	"missing pages":       {[]string{response(2, 13, "c"), response(4, 13, "g")}, "file1\nfile2\npages are missing: 1, 3, 5-7; those given hold 2 of the 13"},
	"a page twice":        {[]string{response(1, 3, "a", "b"), response(1, 3, "a", "b")}, "file1\nfile1\nthis page only repeats\npages are missing: 2;"},
	"a list that shifted": {[]string{response(1, 4, "a", "b"), response(2, 4, "b", "d")}, "file1\nfile1\nfile2:3 d\n1 of the hostnames come more\nthe pages hold 3 of the 4"},
	"two zones":           {[]string{response(1, 1, "a"), response(1, 1, "b")}, "file1\nfile2\nthis is page 1, and so is line 1 of file1"},
	"an empty zone":       {[]string{response(1, 0)}, "the pages hold no hostnames"},
	"a new field":         {[]string{`{"hostname":"a","region":"eu"} {"hostname":"b","region":"eu"}`}, "file1\nfile1\nignoring \"region\""},
	"an error":            {[]string{response(1, 3, "a") + `{"success":false,"errors":[{"code":971,"message":"Please wait"}],"result":null}`}, `line 3: it is Cloudflare's error 971, "Please wait"`},
	"no result":           {[]string{`{"success":true,"result":null}`}, "line 1: it is a response with no result"},
	"cut short":           {[]string{response(1, 2, "a", "b")[:90]}, "line 3: the JSON is cut short"},
	"a slip":              {[]string{response(1, 1, "a") + "{\n\"result\": [\n{\"hostname\" \"a\"}]}"}, "line 5: it is not JSON"},
	"a stray bracket":     {[]string{response(1, 1, "a") + "]"}, "line 3: it is not JSON"},
	"headers":             {[]string{"HTTP/2 200\n\n" + response(1, 1, "a")}, "line 1: it is not JSON"},
	"another list":        {[]string{"{\"result\":[\n{\"name\":\"a.test\"}]}"}, `line 2: this result has no "hostname"`},
	"another file":        {[]string{`{"name":"a.test"}`}, `line 1: it has neither`},
	"nothing":             {[]string{" \n"}, "it is empty"},
}

func TestPagesAreReadAsTheyWereSaved(t *testing.T) {
	for name, tt := range cases {
		text := outline(tt.files...)
		got, want := strings.Split(text, "\n"), strings.Split(tt.want, "\n")
		for i := range want {
			if len(got) != len(want) || !strings.HasPrefix(got[i], want[i]) {
				t.Errorf("%s:\n%s\nwant:\n%s", name, text, tt.want)
				break
			}
		}
	}
}

// FuzzRead checks that hostnames come in the order of their lines.
func FuzzRead(f *testing.F) {
	for _, tt := range cases {
		f.Add(strings.Join(tt.files, ""))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var l List
		if l.Read("file", strings.NewReader(text)) != nil {
			return
		}
		line := 1
		for _, h := range l.Hostnames {
			if h.Line < line || h.Line > len(text) {
				t.Fatalf("line %d came after line %d", h.Line, line)
			}
			line = h.Line
		}
		l.Remarks()
	})
}
