//go:build browser

// Package browsertest drives the console in headless Chromium. Its tests need the tag browser,
// so that they can run when no others compete for the processor.
package browsertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// patience bounds each wait. Only a failure takes it up.
const patience = 2 * time.Minute

// page is a browser with one tab. When its test ends, it must have logged no error and asked no other origin.
type page struct {
	t      *testing.T
	ctx    context.Context
	origin string

	mu       sync.Mutex
	requests []string
	faults   []string
	// expected are parts of the errors that the test provokes.
	expected []string
}

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("Chromium is not on PATH")
	return ""
}

func open(t *testing.T, origin string) *page {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(findChromium(t)), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync",
		"disable-dev-shm-usage", "hide-scrollbars",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, endBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, endTab := chromedp.NewContext(ctx)
	p := &page{t: t, ctx: ctx, origin: origin}
	t.Cleanup(func() {
		p.check()
		endTab()
		endBrowser()
	})
	if err := chromedp.Listen(ctx, p.record); err != nil {
		t.Fatalf("Chromium does not start: %v", err)
	}
	p.emulate(1440, 900, "light")
	p.run(chromedp.Navigate(origin + "/"))
	return p
}

func (p *page) record(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if p.requests = append(p.requests, e.Request.URL); !strings.HasPrefix(e.Request.URL, p.origin+"/") {
			p.faults = append(p.faults, "a request to another origin: "+e.Request.URL)
		}
	case *runtime.EventExceptionThrown:
		text, _ := json.Marshal(e.ExceptionDetails)
		p.faults = append(p.faults, string(text))
	case *runtime.EventConsoleAPICalled:
		text, _ := json.Marshal(e.Args)
		p.faults = append(p.faults, fmt.Sprintf("console.%s: %s", e.Type, text))
	case *log.EventEntryAdded:
		if e.Entry.Level == log.EntryLevelError {
			p.faults = append(p.faults, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (p *page) expectError(part string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expected = append(p.expected, part)
}

func (p *page) check() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, fault := range p.faults {
		if !slices.ContainsFunc(p.expected, func(part string) bool { return strings.Contains(fault, part) }) {
			p.t.Errorf("the browser reports: %s", fault)
		}
	}
}

func (p *page) run(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	result(p, chromedp.Steps(actions...))
}

// emulate also turns animations off, which take much of the processor where there is no graphics card.
func (p *page) emulate(width, height int64, scheme string) {
	p.t.Helper()
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"},
	}}
	p.run(chromedp.EmulateViewport(width, height), chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, media)
		if err == nil {
			_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
		}
		return err
	}))
}

func result[T any](p *page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return value
}

// script fills each %s of a format with a string, as a literal.
func script(format string, texts []string) string {
	literals := make([]any, len(texts))
	for i, text := range texts {
		literal, _ := json.Marshal(text) // a string always can be
		literals[i] = literal
	}
	return fmt.Sprintf(format, literals...)
}

func (p *page) do(format string, texts ...string) {
	p.t.Helper()
	p.run(chromedp.Evaluate[chromedp.Void](script(format, texts), chromedp.EvalAwaitPromise))
}

// await returns once an expression is true. It may throw meanwhile, as it does while a page loads.
func (p *page) await(format string, texts ...string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	for ; ; time.Sleep(50 * time.Millisecond) {
		if holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("!!("+script(format, texts)+")")); err == nil && holds {
			return
		}
		if ctx.Err() != nil {
			text := result(p, chromedp.Evaluate[string]("document.body.innerText"))
			p.t.Fatalf("%s never holds. The page says:\n%s", script(format, texts), text)
		}
	}
}

// finding is the first element that matches a selector and holds a text.
const finding = `[...document.querySelectorAll(%s)].find(e => e.textContent.includes(%s))`

func (p *page) see(selector, text string) {
	p.t.Helper()
	p.await(finding, selector, text)
}

func (p *page) seeNo(selector, text string) {
	p.t.Helper()
	p.await("!"+finding, selector, text)
}

// click finds and clicks in one step, so that the page cannot change in between.
func (p *page) click(selector, text string) {
	p.t.Helper()
	p.await(`(e => e && !e.disabled && (e.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true})), true))(`+finding+`)`, selector, text)
}

// write replaces the text of a field.
func (p *page) write(selector, text string) {
	p.t.Helper()
	p.await(`(e => (e.focus(), e.select(), document.activeElement === e && document.execCommand("insertText", false, %s)))(document.querySelector(%s))`, text, selector)
}

func (p *page) press(key string) {
	p.t.Helper()
	p.run(chromedp.KeyEvent(key))
}

func (p *page) visit(fragment string) {
	p.t.Helper()
	p.do("location.hash = %s", fragment)
}

func (p *page) holds(expression string) bool {
	p.t.Helper()
	return result(p, chromedp.Evaluate[bool](expression))
}
