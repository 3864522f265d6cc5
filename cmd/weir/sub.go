package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

// durableWindow lets events flow while a batch of acknowledgements is being stored.
const durableWindow = 1024

type subFlags struct {
	connect connectFlags
	name    string
	asJSON  bool
	count   int
	timeout time.Duration
	// durable is set by a name together with a guarantee.
	durable bool
}

func newSubCommand() *cobra.Command {
	var flags subFlags
	cmd := &cobra.Command{
		Use:        "sub SUBJECT",
		SuggestFor: []string{"subscribe"},
		Short:      "Print the events on a subject",
		Long: `Print the events on SUBJECT, which may hold the wildcards * and >, one a line.
A line that starts with "ready" appears on stderr once every reachable node knows the subscription.
The other flags say what it requires, and each new reason to hold events back appears on stderr.

With --name and a --delivery guarantee it is durable: events wait while it is away, and each is acknowledged
once it is printed, so the next run goes on where this one stopped. For the subjects ls and rm, put -- first.`,
		Example: `  weir sub 'plant.>'
  weir sub plant.tank1.alarm --json --count 1 --timeout 30s
  weir sub 'plant.*.pressure' --where 'value > 3.5' --max-rate 10
  weir sub plant.tank1.level --name level --sources 1 --max-latency 50ms
  weir sub plant.tank1.valve --signed-by keys/ops.pub --confidential plant
  weir sub 'plant.>' --name historian --delivery exactly-once --order source --json`,
		Args: subjectArgument,
		RunE: func(cmd *cobra.Command, args []string) error { return runSub(cmd, &flags, args[0]) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.BoolVar(&flags.asJSON, "json", false, "print each event in the CloudEvents JSON format")
	f.IntVar(&flags.count, "count", 0, "exit after `N` events")
	f.DurationVar(&flags.timeout, "timeout", 0, "exit after this `DURATION`; before --count is reached, that is a failure")
	f.StringVar(&flags.name, "name", "", "a `NAME` for 'weir why', unique on the node; with a --delivery guarantee, it is durable")
	registerRequirement(f)
	flags.connect.register(cmd)
	cmd.AddCommand(newSubListCommand(), newSubRemoveCommand())
	return cmd
}

func runSub(cmd *cobra.Command, flags *subFlags, pattern string) error {
	switch err := subject.CheckPattern(pattern); {
	case err != nil:
		return usageError(err)
	case flags.count < 0:
		return usageError(fmt.Errorf("--count is %d; give 1 or more", flags.count))
	case flags.timeout < 0:
		return usageError(fmt.Errorf("--timeout is %v; give a positive duration", flags.timeout))
	}
	options, err := subscribeOptions(cmd, flags)
	if err != nil {
		return usageError(err)
	}
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	if flags.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, flags.timeout)
		defer cancel()
	}
	tracer, stopTracer, err := connectTracer(cmd)
	if err != nil {
		return err
	}
	defer stopTracer()
	meanwhile := "events are missed until it returns"
	if flags.durable {
		meanwhile = "guaranteed events wait until it returns"
		// A closed pipe must not end the process before its acknowledgements are confirmed.
		signal.Ignore(syscall.SIGPIPE)
	}
	c, err := connect(cmd, &flags.connect, client.Connect, nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
		if err != nil {
			printWarning(stderr, "the connection to the node was lost; "+meanwhile)
		}
	}))
	if err != nil {
		return err
	}
	defer c.Close()
	sub, err := subscribe(ctx, c, pattern, options, stderr)
	if err != nil {
		return err
	}
	defer watchDrops(sub, stderr)()
	ready := "ready: " + printable(pattern)
	if flags.durable {
		ready += fmt.Sprintf(" (durable, with a backlog of %d)", sub.Backlog())
	}
	fmt.Fprintln(stderr, ready)

	err = printEvents(ctx, cmd, flags, sub, tracer)
	if flags.durable {
		return errors.Join(err, sub.Close())
	}
	return err
}

// printEvents has acknowledged all that it wrote when it returns.
func printEvents(ctx context.Context, cmd *cobra.Command, flags *subFlags, sub *client.Subscription, tracer trace.Tracer) error {
	printer := newEventPrinter(cmd.OutOrStdout(), flags.asJSON)
	for n := 0; flags.count == 0 || n < flags.count; n++ {
		msg, err := sub.Next(ctx)
		if err != nil {
			return printer.flush(subResult(flags, n, err))
		}
		if msg.Malformed != nil {
			printWarning(cmd.ErrOrStderr(), fmt.Sprintf("on %s: %v; its whole body is shown as data", msg.Subject, msg.Malformed))
		}
		if err := printTraced(ctx, tracer, printer, msg); err != nil {
			return err
		}
	}
	return printer.flush(nil)
}

func subscribeOptions(cmd *cobra.Command, flags *subFlags) ([]client.SubscribeOption, error) {
	need, err := readRequirement(cmd.Flags())
	if err != nil {
		return nil, err
	}
	options := []client.SubscribeOption{
		client.WithRequirement(need),
		client.WithVerdicts(func(v client.Verdict) { printWarning(cmd.ErrOrStderr(), verdictLine(v)) }),
	}
	if cmd.Flags().Changed("name") {
		if err := identity.CheckName(flags.name); err != nil {
			return nil, fmt.Errorf("--name: %w", err)
		}
		options = append(options, client.WithName(flags.name))
		flags.durable = need.Delivery != qos.AtMostOnce
	}
	if flags.durable {
		options = append(options, client.WithWindow(durableWindow))
	}
	return options, nil
}

func verdictLine(v client.Verdict) string {
	if v.Source == "" && v.Node == "" {
		return fmt.Sprintf("%s: %s", v.Subject, v.Reason)
	}
	return fmt.Sprintf("%s on %s from node %s: %v (rule %s): %s", cmp.Or(v.Source, "events"), v.Subject, v.Node, v.State, v.Rule, v.Reason)
}

func subscribe(ctx context.Context, c *client.Client, pattern string, options []client.SubscribeOption, stderr io.Writer) (*client.Subscription, error) {
	slow := time.AfterFunc(answerTimeout, func() {
		printWarning(stderr, "still waiting for every node to learn of the subscription; `weir status` shows the links")
	})
	defer slow.Stop()
	sub, err := c.Subscribe(ctx, pattern, append(options, client.WithResubscribed(func() {
		fmt.Fprintln(stderr, "ready again:", printable(pattern))
	}))...)
	var refusal *api.Error
	switch {
	case errors.As(err, &refusal) && (refusal.Code == api.CodeBadRequest || refusal.Code == api.CodeUnsupported):
		return nil, usageError(err)
	case errors.Is(err, context.DeadlineExceeded):
		return nil, errors.New("timed out before every node knew the subscription; raise --timeout, or check the links with `weir status`")
	case errors.Is(err, context.Canceled):
		return nil, errors.New("interrupted before every node knew the subscription")
	case err != nil:
		return nil, err
	}
	return sub, nil
}

// printTraced prints an event, within a consumer's span if it is sampled.
func printTraced(ctx context.Context, tracer trace.Tracer, printer *eventPrinter, msg *client.Message) error {
	if tracer != nil {
		if ctx := natsevent.ExtractTrace(ctx, msg.Event, nil); trace.SpanContextFromContext(ctx).IsSampled() {
			_, span := natsevent.StartProcess(ctx, tracer, msg.Subject, msg.Event)
			defer span.End()
		}
	}
	var written func()
	if msg.Receipt != "" {
		written = msg.AckAsync
	}
	return printer.print(msg.Subject, msg.Event, written)
}

// subResult gives its exit code to a subscription that ended after n events.
func subResult(flags *subFlags, n int, err error) error {
	timedOut := errors.Is(err, context.DeadlineExceeded)
	switch {
	case !timedOut && !errors.Is(err, context.Canceled):
		return err
	case flags.count == 0:
		return nil
	case timedOut:
		return fmt.Errorf("timed out after %v with %d of %d events", flags.timeout, n, flags.count)
	default:
		return fmt.Errorf("interrupted with %d of %d events", n, flags.count)
	}
}

// watchDrops reports new drops once a second, even while stdout is blocked, and at stop.
func watchDrops(sub *client.Subscription, stderr io.Writer) (stop func()) {
	var reported uint64
	return printEvery(time.Second, func(bool) {
		if dropped := sub.Dropped(); dropped > reported {
			reported = dropped
			printWarning(stderr, fmt.Sprintf("%d events dropped so far, as stdout is read too slowly; read it faster, or subscribe to less", dropped))
		}
	})
}
