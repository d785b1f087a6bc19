package manualtest

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// brokenLinks returns the relative links that lead to no file, or to no heading of a page.
func brokenLinks(files fs.FS, pages []Page) (broken []string) {
	anchors := make(map[string][]string)
	for _, p := range pages {
		anchors[p.Path] = p.Anchors
	}
	resolves := func(from, link string) bool {
		u, err := url.Parse(link)
		if err != nil || u.IsAbs() {
			return err == nil
		}
		target := from
		if u.Path != "" {
			target = path.Join(path.Dir(from), u.Path)
		}
		_, err = fs.Stat(files, target)
		return err == nil && (u.Fragment == "" || slices.Contains(anchors[target], u.Fragment))
	}
	for _, p := range pages {
		for _, link := range p.Links {
			if !resolves(p.Path, link) {
				broken = append(broken, p.Path+": "+link)
			}
		}
	}
	return broken
}

func TestEveryLinkResolves(t *testing.T) {
	for _, link := range brokenLinks(os.DirFS(Root(t)), Pages(t)) {
		t.Errorf("a link leads nowhere in %s", link)
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	listed, pages := Read(t, "README.md").Links, Pages(t)
	pages = slices.DeleteFunc(pages, func(p Page) bool { return !strings.HasPrefix(p.Path, "docs/") })
	if len(pages) == 0 {
		t.Fatal("no pages were found")
	}
	for _, p := range pages {
		if !slices.Contains(listed, p.Path) {
			t.Errorf("README.md has no link to %s", p.Path)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const source = "# Envoy's `--budget`\n## Limits\n## Limits\n```sh\n# comment\n```\n" +
		"[a](#envoys---budget) [b](a.md#limits-1) [c](../LICENSE) [d](https://example.com/#x)\n\n" +
		"| x |\n|---|\n| [e](#comment) [f](a.md#limits-2) ![g](plot.svg) |\n"
	got := brokenLinks(fstest.MapFS{"docs/a.md": {}, "LICENSE": {}}, []Page{parse("docs/a.md", []byte(source))})
	if want := []string{"docs/a.md: #comment", "docs/a.md: a.md#limits-2", "docs/a.md: plot.svg"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
