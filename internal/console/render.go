package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"html/template"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// pages has each file of templates/ but the two that all share, by its name. A page defines "main".
var pages = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/layout.html", "templates/parts.html"))
	all := make(map[string]*template.Template)
	names, _ := fs.Glob(files, "templates/*.html")
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

var staticVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		content, _ := files.ReadFile(name)
		sum.Write(content)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

// A view is what a template is given: the visit, and the page's own data.
type view struct {
	*visit
	Data any
}

// render writes a page, unless its template fails. The script asks for the parts that it loads without their layout.
func (v *visit) render(page string, data any) error {
	name := "layout"
	if v.r.Header.Get("Shingle-Part") != "" {
		name = "main"
	}
	var out bytes.Buffer
	if err := pages()[page].ExecuteTemplate(&out, name, view{v, data}); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = out.WriteTo(v.w) // it fails only if the browser has gone
	return nil
}

var functions = template.FuncMap{
	"static":   func(name string) string { return Root + "static/" + name + "?" + staticVersion() },
	"link":     link,
	"short":    short,
	"tenantOf": tenantOf,
	"paged":    func(name string) bool { return strings.HasPrefix(name, "tenants/") && name != anyTenant },
	"split":    strings.Split,
	"odd":      func(i int) bool { return i%2 == 1 },
	"author":   author,
	"words":    words,
	"sentence": sentence,
	"capital":  capital,
	"join":     func(list []string) string { return strings.Join(list, ", ") },
	"number":   number,
	"bytes":    func(n int64) string { return humanize.Bytes(uint64(max(n, 0))) },
	"when":     when,
	"unicode":  unicodeOf,
	"status":   statusOf,
	"percent":  func(share float64) string { return fmt.Sprintf("%.4g%%", 100*share) },
	"plusOne":  func(n int32) int32 { return n + 1 },
	"tick": func(on bool) string {
		if on {
			return "on"
		}
		return ""
	},

	"hint":     func(text string, f field) field { f.Hint = text; return f },
	"example":  func(text string, f field) field { f.Example = text; return f },
	"required": func(f field) field { f.Required = true; return f },
	"options":  func(all []option, f field) field { f.Options = all; return f },
}

// link returns the path of a resource's page.
func link(name string) string { return (&url.URL{Path: Root + name}).EscapedPath() }

// short returns a name as people say it: "acme", "acme/web" or "shop.example.com".
func short(name string) string {
	parts := strings.Split(name, "/")
	if len(parts) == 4 && parts[2] != "domains" && parts[1] != "-" {
		return parts[1] + "/" + parts[3]
	}
	return parts[len(parts)-1]
}

// author shortens a token's name to what tells it from its owner's others.
func author(name string) string {
	if id, ok := strings.CutPrefix(name, "tokens/"); ok {
		return "token …" + id[max(len(id)-8, 0):]
	}
	return capital(name)
}

// tenantOf returns the name of the tenant that has a site, domain or webhook.
func tenantOf(name string) string { return path.Dir(path.Dir(name)) }

// siteName is the inverse of short for a site. One that is given by its id alone is tenant's.
func siteName(text, tenant string) string {
	if owner, id, ok := strings.Cut(text, "/"); ok {
		tenant, text = "tenants/"+owner, id
	}
	if text == "" {
		return ""
	}
	return cmp.Or(tenant, "tenants/-") + "/sites/" + text
}

// unicodeOf returns how a hostname is written in its own script, or "" if that is no different.
func unicodeOf(host string) string {
	if name, err := hostname.Parse(host); err == nil && name.Unicode() != host {
		return textutil.Printable(name.Unicode())
	}
	return ""
}

var acronyms = strings.NewReplacer("dns", "DNS", "tls", "TLS", "caa", "CAA", "cdn", "CDN", "aaaa", "AAAA", "txt", "TXT", "cname", "CNAME", "acme", "ACME", "local ca", "local CA")

// words returns an enum's value for a person, such as "Record missing".
func words(e protoreflect.Enum) string {
	value := e.Descriptor().Values().ByNumber(e.Number())
	if value == nil || e.Number() == 0 {
		return ""
	}
	text := acronyms.Replace(strings.ToLower(strings.ReplaceAll(string(value.Name()), "_", " ")))
	if rest, ok := strings.CutPrefix(text, "ca "); ok {
		return "CA " + rest
	}
	if text == "etcd" {
		return text
	}
	return capital(text)
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// sentence makes one of a message of the API's. A hostname or "etcd" at its start keeps its case.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	if first, _, _ := strings.Cut(text, " "); !strings.ContainsAny(first, "./_") && !strings.HasPrefix(first, "etcd") {
		text = capital(text)
	}
	return strings.TrimSuffix(text, ".") + "."
}

func number(n any) string {
	switch n := n.(type) {
	case int32:
		return humanize.Comma(int64(n))
	case int64:
		return humanize.Comma(n)
	case int:
		return humanize.Comma(int64(n))
	}
	return fmt.Sprint(n)
}

// A moment is a time as the template "time" shows it.
type moment struct{ Exact, Relative string }

func when(t *timestamppb.Timestamp) moment {
	if t == nil {
		return moment{}
	}
	return moment{t.AsTime().Format(time.RFC3339), relative(time.Until(t.AsTime()))}
}

// relative counts in days however many there are, as "2 months" is too vague for a certificate's end.
func relative(ahead time.Duration) string {
	unit, noun := 24*time.Hour, "day"
	switch size := ahead.Abs(); {
	case size < time.Minute && ahead <= 0:
		return "just now"
	case size < time.Minute:
		return "within a minute"
	case size < time.Hour:
		unit, noun = time.Minute, "minute"
	case size < 2*unit:
		unit, noun = time.Hour, "hour"
	}
	count := textutil.Count(int64(ahead.Abs().Round(unit)/unit), noun)
	if ahead < 0 {
		return count + " ago"
	}
	return "in " + count
}
