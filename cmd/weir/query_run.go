package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/feed"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/sensorlog"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/stream/replay"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/operators"
)

// queryRun is one call of weir query run.
type queryRun struct {
	inputs []string
	// types are the files of added types.
	types  []string
	span   time.Duration
	asJSON bool
	// pub has the flags that say how logs are read.
	pub pubFlags

	stderr  io.Writer
	started time.Time
	skipped int
	// failure is the first error, and ends every log.
	failure error
}

func newQueryRunCommand() *cobra.Command {
	var r queryRun
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a query over sensor logs, with no node",
		Long: `Run the queries in FILE over sensor logs, merged by time, and print what their sinks would publish.
The logs are read as 'weir pub --csv' reads them. Each operator's counts go to stderr.`,
		Example: `  weir query run examples/leak.yaml --input plant.t1.level=level.csv --input plant.t1.pressure=pressure.csv
  weir query run pump.yaml --input plant.pump=pump.csv --split --json
  weir query run bearing.yaml --operator spectrum.yaml --input plant.p1.vibration=samples.csv`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd, args[0]) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringArrayVar(&r.inputs, "input", nil, "publish a log's rows on a subject, as `SUBJECT=FILE` (repeatable)")
	f.StringArrayVar(&r.types, "operator", nil, "know an added type by its descriptor's `FILE`, as for 'weir operators add' (repeatable)")
	f.BoolVar(&r.asJSON, "json", false, "print the events as 'weir sub --json' would")
	f.DurationVar(&r.span, "for", time.Minute, "the `DURATION` of event time for which generate operators run")
	r.pub.register(new(cobra.Command))
	r.pub.csvOnly.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "follow" && flag.Name != "speed" {
			f.AddFlag(flag)
		}
	})
	return cmd
}

func (r *queryRun) run(cmd *cobra.Command, path string) error {
	r.stderr, r.started = cmd.ErrOrStderr(), time.Now()
	added, code, err := r.readTypes()
	if err != nil {
		return usageError(err)
	}
	queries, err := readQueries(cmd, path, func() ([]operators.Descriptor, error) {
		if len(added) == 0 {
			return nil, errors.New("if that is an added type, give its descriptor with --operator FILE")
		}
		return added, nil
	})
	if err != nil {
		return err
	}
	modules := replay.NewModules(cmd.Context(), code)
	defer modules.Close()
	var logs []replay.Log
	for _, input := range r.inputs {
		subj, file, _ := strings.Cut(input, "=")
		if file == "" {
			return usageError(fmt.Errorf("--input is %q; write SUBJECT=FILE, such as plant.tank1.level=level.csv", input))
		}
		if err := subject.CheckLiteral(subj); err != nil {
			return usageError(fmt.Errorf("--input: %w", err))
		}
		reader, err := sensorlog.Open(cmd.Context(), file, r.pub.log)
		if err != nil {
			return usageError(err)
		}
		defer reader.Close()
		logs = append(logs, r.logOf(cmd.Context(), subj, file, reader))
	}
	printer := newEventPrinter(cmd.OutOrStdout(), r.asJSON)
	ran := replay.Run(queries, logs, r.started, r.span, modules, func(result stream.Result) {
		if r.failure == nil {
			r.failure = printer.print(result.Subject, natsevent.Decode(messageOf(result), r.started).Event, nil)
		}
	})
	if err := printer.flush(r.failure); errors.Is(err, sensorlog.ErrInput) {
		return usageError(err)
	} else if err != nil {
		return err
	}
	var failures []error
	for i, q := range queries {
		r.printCounts(q, ran[i])
		for j := range q.Operators {
			if id := q.Operators[j].ID; ran[i].Failure(id) != "" {
				failures = append(failures, fmt.Errorf("the operator %s of %s failed: %s", id, q.Name, ran[i].Failure(id)))
			}
		}
	}
	if len(failures) > 0 {
		return errors.Join(failures...)
	}
	if r.skipped > 0 {
		return usageError(fmt.Errorf("bad lines were skipped: %d", r.skipped))
	}
	return nil
}

// readTypes returns the modules by their digests.
func (r *queryRun) readTypes() (added []operators.Descriptor, code map[string][]byte, err error) {
	code = map[string][]byte{}
	for _, path := range r.types {
		t, err := readType(path)
		if err != nil {
			return nil, nil, err
		}
		added = append(added, t.Descriptor)
		maps.Copy(code, t.modules)
	}
	return added, code, nil
}

func (r *queryRun) logOf(ctx context.Context, subj, file string, reader *sensorlog.Reader) replay.Log {
	warn := func(text string) { printWarning(r.stderr, file+": "+text) }
	rows := (&feed.Log{Reader: reader, Path: file, Note: warn}).Items(subj, r.pub.split)
	log := replay.Log{Pattern: subj, Items: func(yield func(*stream.Item) bool) {
		for row, err := range rows {
			if _, skippable := errors.AsType[*sensorlog.RowError](err); skippable {
				r.skipped++
				warn(err.Error())
				continue
			}
			if r.failure = cmp.Or(r.failure, err, ctx.Err()); r.failure != nil || !yield(r.itemOf(subj, row)) {
				return
			}
		}
	}}
	if r.pub.split {
		log.Pattern += ".*"
	}
	return log
}

// itemOf makes the event that weir pub would, and dates a row with no time as its node would.
func (r *queryRun) itemOf(subj string, row feed.Item) *stream.Item {
	header := attrs.AppendOpenHeader(nil, nil, nil)
	for _, attribute := range [...][2]string{
		{"ce-specversion", "1.0"}, {"ce-type", rowType}, {"ce-source", "/weir/pub/" + subj}, {"ce-id", row.ID},
		{"ce-datacontenttype", row.ContentType}, {"ce-time", cmp.Or(row.Time, r.started).UTC().Format(time.RFC3339Nano)},
	} {
		header = attrs.AppendHeader(header, attribute[0], attribute[1])
	}
	return stream.FromEvent(&event.Event{Subject: row.Subject, Header: append(header, "\r\n"...), Body: row.Data}, "run")
}

func messageOf(result stream.Result) *nats.Msg {
	msg := &nats.Msg{Subject: result.Subject, Data: result.Body, Header: nats.Header{}}
	for name, value := range attrs.Headers(result.Header) {
		msg.Header.Add(string(name), string(value))
	}
	return msg
}

func (r *queryRun) printCounts(q *operators.Query, ran *replay.Query) {
	rows := [][]string{{q.Name, "in", "out", "late", "bad", "outliers", "repeats", "evicted"}}
	var notes []string
	for i := range q.Operators {
		o := &q.Operators[i]
		c, row := ran.Counts(o.ID), []string{"  " + o.ID}
		for _, n := range [...]uint64{c.In, c.Out, c.Late, c.Bad, c.Outliers, c.Repeats, c.Evicted} {
			row = append(row, strconv.FormatUint(n, 10))
		}
		if rows = append(rows, row); c.Bad > 0 && ran.Failure(o.ID) == "" {
			notes = append(notes, fmt.Sprintf("%s: the last bad event: %s", o.ID, c.Reason))
		} else if o.Type == "source" && c.In == 0 {
			notes = append(notes, fmt.Sprintf("%s: no event came on %s; give it a log with --input SUBJECT=FILE", o.ID, o.Param("subject")))
		}
	}
	printTable(r.stderr, "", rows)
	for _, note := range notes {
		printWarning(r.stderr, note)
	}
}
