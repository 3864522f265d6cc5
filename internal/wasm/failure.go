package wasm

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/tetratelabs/wazero/sys"

	"github.com/weir-mesh/weir/internal/units"
)

const (
	// maxPrintedBytes of what a module prints in one step are kept, and maxReasonBytes of any text of its own are shown.
	maxPrintedBytes = 16 << 10
	maxReasonBytes  = 300

	mend = "mend it, and add it as a new version"
)

// fault is something that a module did, and the remedy.
type fault struct{ deed, remedy string }

func (f fault) Error() string { return f.deed }

func broken(deed string) fault { return fault{deed, mend} }

var errStack = fault{"nested its calls too deeply", "look for a recursion that does not end, or use a loop"}

func outOfMemory(limit int64) fault {
	return fault{"needed more than its " + units.FormatSize(limit) + " of memory", "raise the operator's memory, or have the module keep less"}
}

// failure is a fault with its occasion, as Reply.Failure gives it.
type failure struct {
	fault
	occasion string
	// detail is in the module's own words.
	detail string
}

func (f *failure) Error() string {
	if f.detail != "" {
		return fmt.Sprintf("the module %s %s (%s); %s", f.deed, f.occasion, f.detail, f.remedy)
	}
	return fmt.Sprintf("the module %s %s; %s", f.deed, f.occasion, f.remedy)
}

// explain words the error that ended a step. That of a context is returned as it is.
func (in *instance) explain(err error) error {
	s := &in.step
	f := &failure{occasion: s.occasion()}
	exit, exited := errors.AsType[*sys.ExitError](err)
	switch {
	case s.aborted != nil:
		if !errors.As(s.aborted, &f.fault) {
			return s.aborted
		}
	case in.memory.refused:
		f.fault = outOfMemory(in.memory.limit())
	case exited:
		f.fault, f.detail = broken(fmt.Sprintf("exited with the status %d", exit.ExitCode())), lastWords(string(s.printed))
	case strings.HasPrefix(err.Error(), "wasm error: stack overflow"): // the interpreter's own limit is lower
		f.fault = errStack
	default:
		f.fault, f.detail = broken("trapped"), trapDetail(err, string(s.printed))
	}
	if strings.HasPrefix(f.detail, goPanic) {
		f.deed = "crashed"
	}
	return f
}

const goPanic = "panic: "

// trapDetail takes the runtime's error: a cause, a heading, and then the functions from the innermost on.
func trapDetail(err error, printed string) string {
	said := lastWords(printed)
	if strings.HasPrefix(said, goPanic) {
		return said
	}
	lines := strings.Split(err.Error(), "\n")
	detail := strings.TrimPrefix(lines[0], "wasm error: ")
	if len(lines) > 2 {
		function, _, _ := strings.Cut(strings.TrimLeft(lines[2], "\t."), "(")
		detail += " in " + function
	}
	if said != "" {
		detail += ", after printing: " + said
	}
	return printable(detail)
}

// lastWords picks from what a module printed the panic of Go or Rust, or else the last line.
func lastWords(printed string) string {
	lines := strings.Split(strings.TrimSpace(printed), "\n")
	for i, line := range lines {
		switch {
		case strings.HasPrefix(line, goPanic), strings.HasPrefix(line, "fatal error: "):
			return printable(line) + goPlace(lines[i+1:])
		case strings.Contains(line, "panicked at"):
			return printable(strings.Join(lines[i:min(i+2, len(lines))], " "))
		}
	}
	return printable(lines[len(lines)-1])
}

// goPlace finds the innermost line of a Go traceback that is not the runtime's.
func goPlace(traceback []string) string {
	for _, line := range traceback {
		if strings.HasPrefix(line, "\t") && strings.Contains(line, ".go:") && !strings.Contains(line, "runtime/") {
			place, _, _ := strings.Cut(line[strings.LastIndexAny(line, "\t/")+1:], " ")
			return ", at " + printable(place)
		}
	}
	return ""
}

// printable makes a module's text one short line that is safe for a terminal.
func printable(text string) string {
	if len(text) > maxReasonBytes {
		text = text[:maxReasonBytes] + "…"
	}
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
