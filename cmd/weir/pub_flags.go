package main

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/internal/feed"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/sensorlog"
)

// rowType is the type of the events from a sensor log.
const rowType = "weir.reading"

// attributeFlags each set the CloudEvents attribute of the same name.
var attributeFlags = []struct{ name, usage string }{
	{"source", "the events' source, a `URI` reference (default /weir/pub/SUBJECT)"},
	{"type", "the events' `TYPE` (default " + natsevent.BareType + ", or " + rowType + " with --csv)"},
	{"id", "the first event's `ID`; later ones get ID-2, ID-3 and so on"},
	{"priority", "`0-9`: higher goes first on every link and is shed last (default 4)"},
	{"maxlatency", "the latency budget, a `DURATION`; a later delivery is counted as late"},
	{"validity", "never deliver later than this `DURATION` after the node took the event"},
	{"expirytime", "never deliver after this RFC 3339 `TIME`"},
	{"supersede", "let a newer event of the same subject and source replace it in any queue"},
	{"delivery", "the `GUARANTEE`: at-most-once, or at-least-once or exactly-once to have the node store the events"},
	{"paths", "`N` is 1, or 2 for a second copy by a disjoint path"},
	{"confidentiality", "let only the nodes of `GROUP` read the events; the node must be one"},
	{"quality", "the information `QUALITY`: 0 to 1, or a list such as precision=0.9,completeness=1"},
	{"period", "promise an event in each `DURATION`; a miss is reported"},
	{"bandwidth", "promise at most this `SIZE` a second; what exceeds it is shed first"},
}

type pubFlags struct {
	connect       connectFlags
	headers       []string
	count         int
	rate, speed   float64
	sign          string
	trace, dryRun bool
	asJSON        bool
	// endless is set if only a signal ends the input.
	endless bool

	csv     string
	split   bool
	log     sensorlog.Options
	csvOnly *pflag.FlagSet
}

func (p *pubFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.IntVar(&p.count, "count", 1, "send DATA `N` times (with --rate, until interrupted)")
	f.Float64Var(&p.rate, "rate", 0, "send `N` events a second")
	f.BoolVar(&p.trace, "trace", false, "sample every event, for 'weir trace' and for a collector")
	f.BoolVar(&p.dryRun, "dry-run", false, "print the events as 'weir sub --json' would, with no node")
	f.BoolVar(&p.asJSON, "json", false, "print the node's acknowledgement of each guaranteed event")
	f.StringArrayVarP(&p.headers, "header", "H", nil, "add the header `NAME:VALUE`; ce-NAME sets an attribute (repeatable)")
	for _, flag := range attributeFlags {
		if flag.name == "supersede" {
			f.Bool(flag.name, false, flag.usage)
		} else {
			f.String(flag.name, "", flag.usage)
		}
	}
	f.StringVar(&p.sign, "sign", "", "sign each event with the private `KEY` file from 'weir keys publisher'")
	f.StringVar(&p.csv, "csv", "", "send each row of a sensor log in `FILE`, or - for stdin")

	c := pflag.NewFlagSet("csv", pflag.ContinueOnError)
	c.SortFlags = false
	c.BoolVar(&p.split, "split", false, `send each cell as {"value":…} on SUBJECT.column`)
	c.BoolVar(&p.log.Follow, "follow", false, "wait for more rows, and for a node that restarts")
	c.Float64Var(&p.speed, "speed", 0, "replay the rows by their times, `X` times faster")
	c.StringVar(&p.log.TimeColumn, "time-column", "", "the time's `COLUMN`, a pair such as Date,Time, or none")
	c.StringVar(&p.log.TimeFormat, "time-format", "", "the time's `FORMAT`, in strftime's codes")
	c.StringVar(&p.log.Timezone, "timezone", "", "the `ZONE` of times that name none, such as Europe/Rome or +02:00 (default UTC)")
	c.StringVar(&p.log.DateOrder, "date-order", "", "the `ORDER` within a date: dmy, mdy or ymd")
	c.StringVar(&p.log.Delimiter, "delimiter", "", "the `CHARACTER` between cells, or tab")
	c.StringVar(&p.log.Decimal, "decimal", "", "the decimal `MARK`: . or ,")
	c.StringVar(&p.log.Encoding, "encoding", "", "the file's `ENCODING`, such as utf-16le or shift_jis")
	f.AddFlagSet(c)
	p.csvOnly = c

	p.connect.register(cmd)
}

// check refuses flags that do not go together, or with the input.
func (p *pubFlags) check(f *pflag.FlagSet, hasData bool) error {
	hasCSV := f.Changed("csv")
	var needsCSV string
	p.csvOnly.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			needsCSV = flag.Name
		}
	})
	switch {
	case hasCSV && p.csv == "":
		return errors.New("--csv is empty; name a file, or - for stdin")
	case hasCSV && hasData:
		return errors.New("DATA and --csv are both given; choose one")
	case !hasCSV && needsCSV != "":
		return fmt.Errorf("--%s is for sensor logs; add --csv FILE", needsCSV)
	case f.Changed("count") && !hasData:
		return errors.New("--count repeats DATA; give DATA after the subject")
	case p.count < 1:
		return fmt.Errorf("--count is %d; give 1 or more", p.count)
	case f.Changed("rate") && !isPositive(p.rate):
		return fmt.Errorf("--rate is %v; give a positive number of events a second", p.rate)
	case f.Changed("speed") && !isPositive(p.speed):
		return fmt.Errorf("--speed is %v; give a positive factor, such as 1 for real time", p.speed)
	case f.Changed("sign") && p.sign == "":
		return errors.New("--sign is empty; name the .key file from `weir keys publisher`")
	}
	return nil
}

func isPositive(x float64) bool { return x > 0 && !math.IsInf(x, 0) }

// template applies the headers and then the flags, which therefore win.
func (p *pubFlags) template(f *pflag.FlagSet, subject string) (*feed.Template, error) {
	eventType := natsevent.BareType
	if p.csv != "" {
		eventType = rowType
	}
	t := feed.NewTemplate(subject, eventType)
	for _, header := range p.headers {
		if err := t.AddHeader(header); err != nil {
			return nil, err
		}
	}
	for _, attribute := range attributeFlags {
		if flag := f.Lookup(attribute.name); flag.Changed {
			if err := t.SetAttribute(flag.Name, flag.Value.String()); err != nil {
				return nil, err
			}
		}
	}
	if p.csv != "" && t.ID() != "" {
		return nil, errors.New("each row of --csv has an id of its own; leave --id out")
	}
	return t, nil
}

// joinSupersede lets --supersede take its value after a space, as the other
// attributes' flags do. A switch would leave that value to be taken for DATA.
func joinSupersede(args []string) []string {
	i := slices.Index(args, "--supersede")
	if i < 0 || i+1 == len(args) || args[i+1] != "true" && args[i+1] != "false" || slices.Contains(args[:i], "--") {
		return args
	}
	return slices.Concat(args[:i], []string{"--supersede=" + args[i+1]}, args[i+2:])
}
