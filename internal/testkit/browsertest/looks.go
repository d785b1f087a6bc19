package browsertest

import (
	"os"
	"path/filepath"
	"runtime"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// Wide makes the window that of a laptop.
func (b *Browser) Wide() {
	b.t.Helper()
	b.do("widen the window", chromedp.EmulateViewport(1280, 800))
}

// Phone makes the window that of a small phone.
func (b *Browser) Phone() {
	b.t.Helper()
	b.do("narrow the window", chromedp.EmulateViewport(375, 740, chromedp.EmulatePortrait))
}

// Light makes the user prefer a light scheme.
func (b *Browser) Light() {
	b.t.Helper()
	b.prefer("light")
}

// Dark makes the user prefer a dark scheme.
func (b *Browser) Dark() {
	b.t.Helper()
	b.prefer("dark")
}

// prefer also asks for no motion, as axe would judge a colour in the middle of its transition.
func (b *Browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: scheme},
		{Name: "prefers-reduced-motion", Value: "reduce"},
	}})
	b.must("prefer "+scheme, err)
}

// Screenshot writes the whole page to name.png in the folder $SHINGLE_SCREENSHOTS, if that is set.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	dir := os.Getenv("SHINGLE_SCREENSHOTS")
	if dir == "" {
		return
	}
	image, err := run(b, chromedp.FullScreenshot(100))
	b.must("take a screenshot", err)
	b.must("keep a screenshot", os.MkdirAll(dir, 0o755))
	b.must("keep a screenshot", os.WriteFile(filepath.Join(dir, name+".png"), image, 0o644))
}

// Axe fails the test for each serious or critical finding of axe-core, which `make bin/axe.js` fetches.
func (b *Browser) Axe() {
	b.t.Helper()
	if !Eval[bool](b, `"axe" in window`) {
		_, here, _, _ := runtime.Caller(0)
		source, err := os.ReadFile(filepath.Join(here, "../../../../bin/axe.js"))
		b.must("read axe-core, which `make bin/axe.js` fetches", err)
		b.Exec(string(source))
	}
	// To preload, axe fetches the style sheets, which a strict policy forbids.
	for _, finding := range Eval[[]string](b, `axe.run({preload: false, resultTypes: ["violations"]}).then(results => results.violations
		.filter(v => v.impact === "serious" || v.impact === "critical")
		.flatMap(v => v.nodes.map(node => v.id + " at " + node.target + ": " + node.failureSummary)))`) {
		b.t.Errorf("axe on %s: %s", b.URL(), finding)
	}
}

// Review checks the page wide and light, and then on a phone in the dark: axe must find nothing, and the
// page must not scroll sideways. It takes the screenshots name-wide and name-phone, and ends wide and light.
func (b *Browser) Review(name string) {
	b.t.Helper()
	check := func(view string) {
		b.Screenshot(view)
		b.Axe()
		if over := Eval[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); over > 0 {
			b.t.Errorf("%s is %d pixels wider than its window", view, over)
		}
	}
	b.Wide()
	b.Light()
	check(name + "-wide")
	b.Phone()
	b.Dark()
	check(name + "-phone")
	b.Wide()
	b.Light()
}
