// Package browsertest drives a real Chromium. Whatever goes wrong fails the test, and so does a
// console error, a breach of the content security policy, or a request that would leave this machine.
package browsertest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

const (
	patience = 45 * time.Second // for any one step
	interval = 25 * time.Millisecond
)

// A Browser is one tab in a Chromium with a profile of its own. Only the test's goroutine may use it.
type Browser struct {
	t      testing.TB
	ctx    context.Context
	faults faults
	status int
}

// New starts $SHINGLE_CHROMIUM, or else "chromium" on PATH, with a wide window in the light scheme.
// Without one it fails the test, and never skips.
func New(tb testing.TB) *Browser {
	tb.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("SHINGLE_CHROMIUM"), "chromium"))
	if err != nil {
		tb.Fatalf("this test needs Chromium on PATH or in $SHINGLE_CHROMIUM: %v", err)
	}
	// The test's context ends before its cleanups, and these still use the browser.
	ctx, stop := chromedp.NewContext(context.WithoutCancel(tb.Context()), chromedp.WithAllocatorOptions(
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		// Chromium looks up Google's hosts at every start. The rule covers addresses as well as names.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"),
	))
	tb.Cleanup(stop)
	b := &Browser{t: tb, ctx: ctx}
	b.must("start Chromium", chromedp.Listen(ctx, b.faults.observe))
	tb.Cleanup(b.finish)

	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.must("focus the window", err)
	b.Wide()
	b.Light()
	return b
}

func (b *Browser) finish() {
	for _, fault := range b.faults.all() {
		b.t.Errorf("in the browser: %s", fault)
	}
	if b.t.Failed() {
		shown, _ := run(b, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
		b.t.Logf("the browser shows %s", shown)
	}
}

// Allow keeps console errors that contain text from failing the test.
func (b *Browser) Allow(text string) { b.faults.allow(text) }

// Go loads a page. An HTTP error is no failure: see Status.
func (b *Browser) Go(url string) {
	b.t.Helper()
	b.load("go to "+url, chromedp.Navigate(url))
}

// Status returns the HTTP status of the last page that Go, Follow or PressAndLoad waited for.
func (b *Browser) Status() int { return b.status }

// URL returns the address of the page.
func (b *Browser) URL() string {
	b.t.Helper()
	return Eval[string](b, "location.href")
}

// Click clicks the first element that matches, once it is visible.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.WaitFor(selector)
	b.do("click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Follow clicks, and waits for the page that the click loads.
func (b *Browser) Follow(selector string) {
	b.t.Helper()
	b.WaitFor(selector)
	b.load("follow "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Fill focuses an input, a text area or a select, and replaces its value.
func (b *Browser) Fill(selector, value string) {
	b.t.Helper()
	b.WaitFor(selector)
	b.do("fill "+selector, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`{
		const field = document.querySelector(%s);
		field.focus();
		field.value = %s;
		for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, {bubbles: true}));
	}`, quote(selector), quote(value))))
}

// Upload chooses a file in a file input.
func (b *Browser) Upload(selector, path string) {
	b.t.Helper()
	b.do("upload to "+selector, chromedp.SetUploadFiles(chromedp.CSS(selector), []string{path}))
}

// Press presses a key for each rune. chromedp's package kb has the likes of Tab and Enter.
func (b *Browser) Press(keys string, held ...chromedp.Modifier) {
	b.t.Helper()
	b.do(fmt.Sprintf("press %q", keys), chromedp.KeyEvent(keys, chromedp.KeyModifiers(held...)))
}

// PressAndLoad presses keys, and waits for the page that they load.
func (b *Browser) PressAndLoad(keys string) {
	b.t.Helper()
	b.load(fmt.Sprintf("press %q", keys), chromedp.KeyEvent(keys))
}

// Text returns the visible text of the first element that matches, once it is visible.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	b.WaitFor(selector)
	return strings.TrimSpace(Eval[string](b, "document.querySelector("+quote(selector)+").innerText"))
}

// Has reports whether any element matches now.
func (b *Browser) Has(selector string) bool {
	b.t.Helper()
	return Eval[bool](b, "document.querySelector("+quote(selector)+") !== null")
}

// Clipboard returns the text that was copied last.
func (b *Browser) Clipboard() string {
	b.t.Helper()
	_, err := chromedp.CallBrowser(b.ctx, browser.SetPermission, browser.SetPermissionParams{
		Permission: &browser.PermissionDescriptor{Name: "clipboard-read"},
		Setting:    browser.PermissionSettingGranted,
	})
	b.must("allow reading the clipboard", err)
	return Eval[string](b, "navigator.clipboard.readText()")
}

// WaitFor waits until the first element that matches is visible.
func (b *Browser) WaitFor(selector string) {
	b.t.Helper()
	b.WaitUntil("document.querySelector(" + quote(selector) + ").checkVisibility()")
}

// WaitForText waits until the page shows text.
func (b *Browser) WaitForText(text string) {
	b.t.Helper()
	b.WaitUntil("document.body.innerText.includes(" + quote(text) + ")")
}

// WaitUntil waits until a JavaScript expression is true. It outlasts exceptions and navigations.
func (b *Browser) WaitUntil(expression string) {
	b.t.Helper()
	b.wait(expression, func() (bool, error) { return run(b, chromedp.Evaluate[bool]("Boolean("+expression+")")) })
}

// WaitForMarkup waits until the page or one of its frames has some markup. No script can see into a sandboxed frame.
func (b *Browser) WaitForMarkup(markup string) {
	b.t.Helper()
	b.wait("a frame has "+markup, func() (bool, error) {
		archive, err := chromedp.Call(b.ctx, page.CaptureSnapshot, page.CaptureSnapshotParams{})
		return strings.Contains(strings.ReplaceAll(archive.Data, "=\r\n", ""), markup), err // MHTML folds its lines
	})
}

func (b *Browser) wait(what string, look func() (bool, error)) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(interval) {
		holds, err := look()
		if holds {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("waited %v until %s (last error: %v)", patience, what, err)
		}
	}
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives.
// The page's content security policy does not apply to it.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	value, err := run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	b.must(fmt.Sprintf("evaluate %.200s", expression), err)
	return value
}

// Exec runs JavaScript for its effect.
func (b *Browser) Exec(script string) {
	b.t.Helper()
	Eval[chromedp.Void](b, script)
}

func (b *Browser) load(what string, action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, action)
	b.must(what, err)
	if response != nil { // A move within the page has none.
		b.status = int(response.Status)
	}
}

func (b *Browser) do(what string, action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := run(b, action)
	b.must(what, err)
}

func (b *Browser) must(what string, err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("%s: %v", what, err)
	}
}

func run[T any](b *Browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// quote returns s as a JavaScript string.
func quote(s string) string {
	quoted, _ := json.Marshal(s) // Every string can be encoded.
	return string(quoted)
}
