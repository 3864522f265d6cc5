package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/work"
)

func newWorkCommand() *cobra.Command {
	var flags workFlags
	cmd := &cobra.Command{
		Use:   "work SUBJECT [flags] -- COMMAND...",
		Short: "Give the events on a subject to a pool of running programs",
		Long: `Keep copies of COMMAND running, and give each event on SUBJECT to one of them. A worker reads one CloudEvent
a line from stdin, as JSON, and answers each with one line on stdout. That is the body of the reply, and of the
event on --out. Its logs go to stderr. No shell is involved.

A worker that dies, overruns --timeout or prints garbage is started again, and its job is tried again.
Pools for one subject share its events, wherever they run. With --delivery, jobs wait while the pool is away,
and each is acknowledged once it is done. SIGTERM finishes the jobs in hand. 'weir pools' shows how they fare.`,
		Example: `  weir work plant.pump.spectrum --workers 4 -- python3 model.py
  weir work render --workers 4 --lane thumbnail=1 -- ./render
  weir work 'plant.{tank}.image' --out 'plant.{tank}.defects' --delivery at-least-once -- ./inspect`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case len(args) == 0 || dash == 0:
				return errors.New("the subject is missing; give one, as in: weir work jobs -- python3 worker.py")
			case dash != 1 || len(args) == 1:
				return errors.New("give one subject, then --, and then the worker's command, as in: weir work jobs -- python3 worker.py")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return runWork(cmd, &flags, args[0], args[1:]) },
	}
	flags.register(cmd)
	return cmd
}

func runWork(cmd *cobra.Command, flags *workFlags, subject string, command []string) error {
	config, err := flags.read(cmd.Flags(), subject, command)
	if err != nil {
		return usageError(err)
	}
	stderr := cmd.ErrOrStderr()
	config.Worker.Stderr, _ = stderr.(*os.File)
	var stopTracer func()
	if config.Tracer, stopTracer, err = connectTracer(cmd); err != nil {
		return err
	}
	defer stopTracer()
	conn, err := connect(cmd, &flags.connect, nodeconn.Dial, nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
		if err != nil {
			printWarning(stderr, "the connection to the node was lost; the workers stay, and jobs come again when it returns")
		}
	}))
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	// A closed stdout must not end the pool. To ignore the signal would pass that on to the workers.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	err = work.Run(cmd.Context(), conn, config, &workPrinter{stdout: cmd.OutOrStdout(), stderr: stderr, asJSON: flags.asJSON})
	if refusal, ok := errors.AsType[*api.Error](err); ok && (refusal.Code == api.CodeBadRequest || refusal.Code == api.CodeUnsupported) || errors.Is(err, work.ErrCommand) {
		return usageError(err)
	}
	return err
}

type workPrinter struct {
	stdout, stderr   io.Writer
	asJSON, wasReady bool
}

func (p *workPrinter) Ready(self api.Pool, backlog uint64) {
	line := "ready"
	if p.wasReady {
		line += " again"
	}
	p.wasReady = true
	line += fmt.Sprintf(": %s (pool %s, workers: %d", self.Subject, self.Name, self.Workers)
	if self.Durable {
		line += fmt.Sprintf(", durable, with a backlog of %d", backlog)
	}
	fmt.Fprintln(p.stderr, printable(line+")"))
}

func (p *workPrinter) Report(status api.PoolStatus, report api.PoolReport) {
	_ = printPool(p.stdout, poolView{Pool: status.Pool, WaitMS: status.WaitMS, PoolReport: &report}, p.asJSON) // jobs matter more than a reader that has gone
}

func (p *workPrinter) Verdict(v api.Verdict) {
	p.Warn(fmt.Sprintf("jobs on %s from node %s: %s (rule %s): %s", v.Subject, v.Node, v.State, v.Rule, v.Reason))
}

func (p *workPrinter) Warn(text string) { printWarning(p.stderr, text) }
