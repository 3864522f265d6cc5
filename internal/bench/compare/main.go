//go:build linux

// Compare runs weir and its peers side by side through the same emulated link,
// and judges the results against weir's targets:
//
//	go run ./internal/bench/compare
//
// Two sites each run a broker as a process of its own. The peers are a leaf link
// of nats-server, a Mosquitto bridge and a pair of Zenoh routers. A peer runs with
// its defaults, with the best general settings, which need no knowledge of the link,
// and tuned by hand to the link. All carry the same CloudEvents.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

var errUsage = errors.New("bad usage")

type options struct {
	scenarios, systems, from []string
	duration                 time.Duration
	repeats                  int
	serial, asJSON           bool
	chart                    string
	weir, zenoh, sensors     string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		return
	}
	fmt.Fprintln(os.Stderr, "compare:", err)
	if errors.Is(err, errUsage) {
		os.Exit(2)
	}
	os.Exit(1)
}

func parse(args []string, stderr io.Writer) (o options, err error) {
	flags := pflag.NewFlagSet("compare", pflag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.SortFlags = false
	flags.StringSliceVar(&o.scenarios, "scenarios", []string{"default"}, "what to run, of: "+strings.Join(scenarioNames(), ", "))
	flags.StringSliceVar(&o.systems, "systems", []string{"all"}, "whom to run, of: "+strings.Join(systemNames(), ", "))
	flags.DurationVar(&o.duration, "duration", 10*time.Second, "how long to measure a link; some scenarios take a multiple or a part of it")
	flags.IntVar(&o.repeats, "repeats", 1, "runs of each; tables give the median and the range")
	flags.BoolVar(&o.serial, "serial", false, "one run at a time, where light ones would go side by side")
	flags.BoolVar(&o.asJSON, "json", false, "print a JSON line for each result, in place of tables")
	flags.StringSliceVar(&o.from, "from", nil, "run nothing, and read `files` that --json wrote; a later file's rows replace an earlier one's")
	flags.StringVar(&o.chart, "chart", "", "draw the chart into this SVG `file`")
	flags.StringVar(&o.weir, "weir", "", "a weir `binary`, in place of building this tree's")
	flags.StringVar(&o.zenoh, "zenoh", os.Getenv("ZENOH_PREFIX"), "the `folder` with include/zenoh.h and lib/libzenohc.so, or $ZENOH_PREFIX")
	flags.StringVar(&o.sensors, "sensors", "../shared/data/sensors", "a `folder` of real sensor logs")
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return o, err
	case err != nil:
		return o, fmt.Errorf("%w: %w; --help lists the flags", errUsage, err)
	case flags.NArg() > 0:
		return o, fmt.Errorf("%w: %q is no flag; choose what to run with --scenarios", errUsage, flags.Arg(0))
	case o.duration <= 0 || o.repeats < 1:
		return o, fmt.Errorf("%w: --duration and --repeats must be above zero", errUsage)
	}
	return o, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stderr)
	if err != nil {
		return err
	}
	var saved record
	var printErr error
	keep := func(l line) {
		saved.add(l)
		if o.asJSON && printErr == nil {
			printErr = json.NewEncoder(stdout).Encode(l)
		}
	}
	var runErr error // what was measured before it is still reported
	if len(o.from) > 0 {
		runErr = merge(o.from, keep)
	} else {
		runErr = measure(ctx, o, keep, stderr)
	}
	if len(saved.results) == 0 {
		return runErr
	}
	if !o.asJSON {
		_, printErr = io.WriteString(stdout, report(saved))
	}
	return errors.Join(runErr, printErr, drawChart(o.chart, saved))
}

func drawChart(path string, saved record) error {
	if path == "" {
		return nil
	}
	svg, err := chart(saved)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(svg), 0o644)
}
