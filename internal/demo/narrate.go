package demo

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/units"
)

const (
	indent = "      "
	// alarmWait is how long an alarm may be on its way before it counts as missing.
	alarmWait = time.Second
)

func (s *show) say(format string, args ...any) { fmt.Fprintf(s.Out, format+"\n", args...) }

func (s *show) heading(format string, args ...any) {
	s.say("\n%3.0fs  %s", time.Since(s.start).Seconds(), fmt.Sprintf(format, args...))
}

func (s *show) row(name, format string, args ...any) {
	s.say("%s%-10s %s", indent, name, fmt.Sprintf(format, args...))
}

func (s *show) introduce() {
	s.say(`A small refinery: five real nodes in this process, joined by emulated links.
The nodes are not told the links' rates. Every result below is measured in this run.

  tanks --+             uplink: %s, %s
          +-- gateway ---------------------------- control
  pumps --+      \                                /
                  +---- slower radio -- mast ----+
`, units.FormatRate(uplinkBitsPerSecond), formatDuration(uplinkDelay))
	for _, name := range []string{tanks, pumps, gateway, mast, control} {
		s.say("  %-8s %s  %s", name, s.Node(name).URL(), s.Node(name).HTTPURL())
	}
	s.say("\nWatch it in the console: %s", s.consoleURL())
	s.say("\nOr try in another terminal:")
	s.say("  weir status -s %s", s.Node(gateway).URL())
	s.say("  weir query show leak -s %s", s.Node(control).URL())
	s.say("  weir why pump-balancer -s %s", s.Node(control).URL())
	s.say("  weir sub 'plant.*.alarm' -s %s", s.Node(control).URL())
}

func (s *show) consoleURL() string { return s.Node(control).HTTPURL() + "/" }

func (s *show) reportAlarms(ctx context.Context, p load.Period) error {
	r := s.alarms.Settled(ctx, p, alarmWait)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.row("alarms", "p50 %s, p99 %s; %d sent, %d missing, %d duplicates",
		formatDuration(r.Percentile(50)), formatDuration(r.Percentile(99)), r.Sent, r.Missing, r.Duplicates)
	return nil
}

func (s *show) reportVibration(p load.Period) {
	s.row("vibration", "%s offered, %s delivered, the oldest after %s",
		units.FormatRate(s.vibration.Offered(p)), units.FormatRate(s.vibration.Goodput(p)),
		formatDuration(s.vibration.Report(p).Percentile(100)))
}

func (s *show) reportDrops(ctx context.Context) error {
	drops, err := s.drops(ctx)
	if err != nil {
		return err
	}
	var counts []string
	for _, reason := range slices.Sorted(maps.Keys(drops)) {
		if drops[reason] > 0 {
			counts = append(counts, fmt.Sprint(drops[reason], " ", reason))
		}
	}
	s.row("dropped", "%s", cmp.Or(strings.Join(counts, ", "), "nothing"))
	return nil
}

func formatDuration(d time.Duration) string {
	if d >= time.Second {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
}

// indented starts every line that is written to it with indent.
type indented struct {
	w       io.Writer
	midLine bool
}

func (i *indented) Write(p []byte) (int, error) {
	var out []byte
	for line := range bytes.Lines(p) {
		if !i.midLine {
			out = append(out, indent...)
		}
		out, i.midLine = append(out, line...), !bytes.HasSuffix(line, []byte("\n"))
	}
	if _, err := i.w.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}
