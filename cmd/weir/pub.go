package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/feed"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/sensorlog"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/subject"
)

func newPubCommand() *cobra.Command {
	var flags pubFlags
	cmd := &cobra.Command{
		Use:        "pub SUBJECT [DATA]",
		SuggestFor: []string{"publish"},
		Short:      "Publish an event, the lines of stdin, or a sensor log",
		Long: `Publish DATA, each line of stdin, or each row of a sensor log, as CloudEvents.
It exits 0 only when the node has taken every event, and stored the guaranteed ones.
If the connection is lost it sends those again, with the same ids, for 30 s or with --follow for ever.`,
		Example: `  weir pub plant.tank1.alarm '{"level":97}' --priority 9 --validity 5s
  weir pub plant.tank1.batch '{"litres":1200}' --delivery exactly-once --id batch-71
  weir pub plant.tank1.valve close --sign keys/ops.key --confidentiality plant --validity 10s
  weir pub plant.tank1.temperature -- -12.5
  tail -f pump.log | weir pub plant.pump.log --priority 1
  weir pub plant.pump --csv pump.csv --split --follow`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 {
				return nil
			}
			return subjectArgument(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return runPub(cmd, &flags, args) },
	}
	flags.register(cmd)
	return cmd
}

// subjectArgument accepts a subject and nothing else.
func subjectArgument(_ *cobra.Command, args []string) error {
	switch len(args) {
	case 0:
		return errors.New("the subject is missing; give one such as plant.tank1.level")
	case 1:
		return nil
	default:
		return fmt.Errorf("%d arguments are too many; quote any that holds a space or a wildcard", len(args))
	}
}

func runPub(cmd *cobra.Command, flags *pubFlags, args []string) error {
	subj, hasData := args[0], len(args) == 2
	if err := subject.CheckLiteral(subj); err != nil {
		return usageError(err)
	}
	if err := flags.check(cmd.Flags(), hasData); err != nil {
		return usageError(err)
	}
	if flags.endless = flags.log.Follow; hasData && flags.rate > 0 && !flags.dryRun && !cmd.Flags().Changed("count") {
		flags.endless, flags.count = true, math.MaxInt
	}
	template, err := flags.template(cmd.Flags(), subj)
	if err != nil {
		return usageError(err)
	}
	progress := newPubProgress(cmd.ErrOrStderr())
	f := &feed.Feed{
		Template:     template,
		Rate:         flags.rate,
		Speed:        flags.speed,
		Backpressure: !hasData && flags.rate == 0 && flags.speed == 0,
		Persist:      flags.log.Follow,
		Sample:       flags.trace,
		Warn:         progress.warn,
	}

	if flags.sign != "" {
		if f.Key, err = signing.LoadPrivateKey(flags.sign); err != nil {
			return usageError(fmt.Errorf("--sign: %w", err))
		}
	}

	var items feed.Items
	switch {
	case hasData:
		items = feed.Repeat(subj, template.ID(), []byte(args[1]), flags.count)
		if err := f.Check(items); err != nil {
			return usageError(err)
		}
	case flags.csv == "":
		if isTerminal(cmd.InOrStdin()) {
			progress.warn("sending each line that you type; end with Ctrl-D")
		}
		items = feed.Lines(subj, template.ID(), cmd.InOrStdin())
	default:
		reader, err := sensorlog.Open(cmd.Context(), flags.csv, flags.log)
		if err != nil {
			return pubResult(f, flags, err)
		}
		defer reader.Close()
		log := &feed.Log{Reader: reader, Path: flags.csv, Note: progress.warn}
		if !flags.dryRun {
			defer progress.show(f, log)()
		}
		items = log.Items(subj, flags.split)
	}

	if flags.dryRun {
		return pubResult(f, flags, dryRun(cmd.Context(), f, items, cmd.OutOrStdout()))
	}
	return pubResult(f, flags, publish(cmd, flags, f, items))
}

func dryRun(ctx context.Context, f *feed.Feed, items feed.Items, out io.Writer) error {
	printer := newEventPrinter(out, true)
	return printer.flush(f.DryRun(ctx, items, func(r natsevent.Received) error {
		return printer.print(r.Subject, r.Event, nil)
	}))
}

func publish(cmd *cobra.Command, flags *pubFlags, f *feed.Feed, items feed.Items) error {
	tracer, stopTracer, err := connectTracer(cmd)
	if err != nil {
		return err
	}
	defer stopTracer()
	f.Tracer = tracer
	conn, err := connect(cmd, &flags.connect, nodeconn.Dial)
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	var printErr error
	if flags.asJSON {
		f.Acknowledged = func(a feed.Acknowledgement) { printErr = cmp.Or(printErr, printJSONLine(cmd.OutOrStdout(), a)) }
	}
	err = f.Publish(cmd.Context(), conn, items)
	reportTally(f)
	return cmp.Or(err, printErr)
}

func reportTally(f *feed.Feed) {
	t := f.Tally()
	if t.Duplicates > 0 {
		f.Warn(fmt.Sprintf("%d of %d guaranteed events were duplicates: the node had stored their source and id before", t.Duplicates, t.Stored))
	}
	if t.Unowed > 0 {
		f.Warn(fmt.Sprintf("%d of %d guaranteed events were owed to no durable subscription, so only those subscribed now get them; `weir sub ls` lists the durable ones",
			t.Unowed, t.Stored))
	}
}

// pubResult gives the end of a feed its exit code.
func pubResult(f *feed.Feed, flags *pubFlags, err error) error {
	switch {
	case errors.Is(err, context.Canceled) && !flags.endless:
		return fmt.Errorf("interrupted before the end of the input, after %d events", f.Sent())
	case errors.Is(err, sensorlog.ErrInput), errors.Is(err, natsevent.ErrInvalid), errors.Is(err, feed.ErrNoTime):
		return usageError(err)
	case err != nil && !errors.Is(err, context.Canceled):
		return err
	case f.Skipped() > 0:
		return usageError(fmt.Errorf("bad lines were skipped: %d; good events: %d", f.Skipped(), f.Sent()))
	}
	return nil
}
