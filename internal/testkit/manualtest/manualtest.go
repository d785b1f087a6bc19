// Package manualtest reads the repository's Markdown, for the tests that hold it to the product.
package manualtest

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// A Page is what tests need of one Markdown file.
type Page struct {
	// Path is from the repository's root, with slashes.
	Path string
	// Anchors are those that GitHub gives its headings.
	Anchors []string
	// Links are the targets of its links and images.
	Links []string
	// Spans are its inline code.
	Spans  []string
	Blocks []Block
}

// A Block is a fenced block of code.
type Block struct{ Language, Text string }

// Root returns the repository's root.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir
		}
	}
	tb.Fatalf("there is no go.mod above the test: %v", err)
	return ""
}

// Pages returns every page, but for those that are built or in hidden folders.
func Pages(tb testing.TB) (pages []Page) {
	tb.Helper()
	err := fs.WalkDir(os.DirFS(Root(tb)), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (name == "bin" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			pages = append(pages, Read(tb, name))
		}
		return nil
	})
	if err != nil {
		tb.Fatal(err)
	}
	return pages
}

// Read returns the page at a path from the repository's root.
func Read(tb testing.TB, name string) Page {
	tb.Helper()
	source, err := os.ReadFile(filepath.Join(Root(tb), name))
	if err != nil {
		tb.Fatal(err)
	}
	return parse(name, source)
}

func parse(name string, source []byte) Page {
	p := Page{Path: name}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	walk(document, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.Heading:
			p.addAnchor(textOf(n, source))
		case *ast.Link:
			p.Links = append(p.Links, string(n.Destination))
		case *ast.Image:
			p.Links = append(p.Links, string(n.Destination))
		case *ast.CodeSpan:
			p.Spans = append(p.Spans, strings.ReplaceAll(textOf(n, source), "\n", " "))
		case *ast.FencedCodeBlock:
			p.Blocks = append(p.Blocks, Block{string(n.Language(source)), string(n.Lines().Value(source))})
		}
	})
	return p
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

func (p *Page) addAnchor(heading string) {
	base := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := base
	for n := 1; slices.Contains(p.Anchors, anchor); n++ {
		anchor = fmt.Sprintf("%s-%d", base, n)
	}
	p.Anchors = append(p.Anchors, anchor)
}

func textOf(node ast.Node, source []byte) string {
	var all []byte
	walk(node, func(n ast.Node) {
		if t, ok := n.(*ast.Text); ok {
			all = append(all, t.Value(source)...)
		}
	})
	return string(all)
}

func walk(node ast.Node, visit func(ast.Node)) {
	visit(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		walk(child, visit)
	}
}
