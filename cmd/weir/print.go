package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/weir-mesh/weir/internal/natsevent"
)

// printable escapes whatever in s could steer a terminal or break a line.
func printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, natsevent.IsUnsafe) {
		return s
	}
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if natsevent.IsUnsafe(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

func printWarning(w io.Writer, text string) {
	fmt.Fprintln(w, "weir:", printable(text))
}

// printJSONLine prints value on one line.
func printJSONLine(w io.Writer, value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(append(natsevent.AppendCompact(nil, []byte(line.String())), '\n'))
	return err
}

// printTable prints aligned columns, with every cell made printable.
func printTable(w io.Writer, indent string, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(table, indent+strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	table.Flush()
}

// printableMS words a number of milliseconds.
func printableMS(ms float64) string {
	if ms >= 1000 {
		return fmt.Sprintf("%.2f s", ms/1000)
	}
	return fmt.Sprintf("%.1f ms", ms)
}

func printableTime(t time.Time) string {
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

// isTerminal takes a reader or a writer.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// printEvery calls report at intervals, and a last time from stop.
func printEvery(interval time.Duration, report func(last bool)) (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(interval):
				report(false)
			case <-done:
				return
			}
		}
	}()
	return func() {
		done <- struct{}{}
		report(true)
	}
}
