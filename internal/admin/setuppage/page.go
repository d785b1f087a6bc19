package setuppage

import (
	"cmp"
	"crypto/rand"
	_ "embed" // for the page's files
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	templates = template.Must(template.New("page").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
	}).Parse(markup))
)

type page struct {
	view
	Look      look
	Nonce     string
	embedders []string
}

// write sends the page, or only the part of it that changes.
func (p page) write(w http.ResponseWriter, status int, part bool) error {
	p.Nonce = rand.Text()
	images := "data:"
	if logo, err := url.Parse(p.Look.Logo); err == nil && logo.Host != "" {
		images += " " + originOf(logo)
	}
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", fmt.Sprintf(
		"default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%[1]s'; img-src %s; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors %s",
		p.Nonce, images, cmp.Or(strings.Join(p.embedders, " "), "'none'")))
	// The address is the secret, so it must reach neither the logo's host, a cache nor a search engine.
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")
	h.Set("X-Robots-Tag", "noindex")
	h.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	if part {
		return templates.ExecuteTemplate(w, "main", p)
	}
	return templates.Execute(w, p)
}
