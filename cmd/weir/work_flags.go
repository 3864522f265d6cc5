package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/pool"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/work"
	"github.com/weir-mesh/weir/qos"
)

const (
	defaultTargetWait = 100 * time.Millisecond
	laneQueueBytes    = 64 << 20
	// durableQueueEach is short, since the jobs that stay with the node can still go to another pool.
	durableQueueEach = 16
)

// poolRequirements are those of `weir sub` that mean the same for a pool.
var poolRequirements = []string{"where", "max-latency", "warn-latency", "min-quality", "confidential"}

type workFlags struct {
	connect                    connectFlags
	config                     work.Config
	strategy, answers, keyFile string
	lanes                      []string
	asJSON                     bool
}

func (w *workFlags) register(cmd *cobra.Command) {
	f, c := cmd.Flags(), &w.config
	f.SortFlags = false
	f.IntVar(&c.Pool.Workers, "workers", 1, "keep `N` copies of COMMAND running")
	f.StringVar(&w.strategy, "strategy", string(pool.IdleFirst), "the `NAME` of how jobs get to workers: idle-first, cyclic, shortest-queue, lanes or priority")
	f.StringArrayVar(&w.lanes, "lane", nil, "`TYPE=N` reserves N workers for the events of a type, or with no type of a subject (repeatable)")
	f.DurationVar(&c.Pool.Ageing, "ageing", time.Second, "with the strategy priority, each wait of this `DURATION` raises a job by one level")
	f.IntVar(&c.Pool.QueueJobs, "queue", 1024, "let `N` jobs wait in each lane, and refuse more; with --delivery, 16 for each worker, and the node keeps the rest")
	f.StringVar(&c.Out, "out", "", "publish each answer that is not empty on `SUBJECT`, which may repeat tokens such as {tank}")
	f.StringVar(&c.AnswerType, "answer-type", "weir.answer", "the CloudEvents `TYPE` of answers")
	f.StringVar(&w.answers, "answers", "text", "the `FORM` of a worker's lines: text, or json to take any other for garbage")
	f.StringVar(&w.keyFile, "sign", "", "sign each answer with the publisher's `KEY` file")
	f.DurationVar(&c.Pool.Timeout, "timeout", 30*time.Second, "restart a worker that takes longer than this `DURATION` over a job")
	f.IntVar(&c.Pool.Attempts, "attempts", 3, "give a job up after `N` workers have failed at it")
	f.StringVar(&c.DeadLetter, "dead-letter", "", "publish such a job on `SUBJECT` (default "+work.DeadPrefix+" and the job's)")
	f.DurationVar(&c.Pool.CheckEvery, "check", 0, "send each worker a "+work.CheckType+" event before its first job, and after it has been idle for this `DURATION`")
	f.DurationVar(&c.Pool.StartTimeout, "start-timeout", 5*time.Minute, "the `DURATION` in which a worker must answer its first --check")
	f.DurationVar(&c.Grace, "grace", time.Minute, "the `DURATION` that the jobs in hand may take after SIGTERM")
	f.String("delivery", "", "take only jobs that offer this `GUARANTEE`, at-least-once or exactly-once, and lose none")
	f.StringVar(&c.Name, "name", "", "a `NAME` for 'weir why' and 'weir pools', unique on the node (default work- and the share)")
	f.String("share", "", "share events only with the pools of this `NAME` (default the subject)")
	for _, flag := range requirementFlags {
		if slices.Contains(poolRequirements, flag.name) {
			f.String(flag.name, "", flag.usage)
		}
	}
	f.DurationVar(&c.ReportEvery, "report", 0, "print the report once in this `DURATION`, as well as at the end")
	registerTargetWait(f, &c.TargetWait)
	f.BoolVar(&w.asJSON, "json", false, "print each report as one JSON object")
	w.connect.register(cmd)
}

func registerTargetWait(f *pflag.FlagSet, target *time.Duration) {
	f.DurationVar(target, "target-wait", defaultTargetWait, "report the workers that would keep the mean wait within this `DURATION`")
}

func (w *workFlags) read(f *pflag.FlagSet, subject string, command []string) (c work.Config, err error) {
	c = w.config
	c.Subject, c.Pool.Strategy, c.Pool.QueueBytes = subject, pool.Strategy(w.strategy), laneQueueBytes
	// Python would hold its answers back in a buffer. The user's own setting comes later, and wins.
	c.Worker.Command, c.Worker.Env, c.Worker.JSON = command, append([]string{"PYTHONUNBUFFERED=1"}, os.Environ()...), w.answers == "json"
	if c.Need, err = readPoolRequirement(f); err != nil {
		return c, err
	}
	if c.Need.Delivery > qos.AtMostOnce && !f.Changed("queue") {
		c.Pool.QueueJobs = durableQueueEach * c.Pool.Workers
	}
	for _, text := range w.lanes {
		i := strings.LastIndexByte(text, '=')
		workers, err := strconv.Atoi(text[i+1:])
		if i < 0 || err != nil {
			return c, fmt.Errorf("--lane is %.80q; give a type and a number of workers, such as thumbnail=1", text)
		}
		if c.Pool.Lanes = append(c.Pool.Lanes, pool.Lane{Type: text[:i], Workers: workers}); !f.Changed("strategy") {
			c.Pool.Strategy = pool.Lanes
		}
	}
	switch {
	case w.answers != "text" && w.answers != "json":
		return c, fmt.Errorf("--answers is %.40q; give text or json", w.answers)
	case f.Changed("ageing") && c.Pool.Strategy != pool.ByPriority:
		return c, errors.New("--ageing is for the strategy priority; add --strategy priority, or leave it out")
	case f.Changed("start-timeout") && c.Pool.CheckEvery == 0:
		return c, errors.New("--start-timeout bounds a worker's first check; add --check, or allow for its start in --timeout")
	case w.keyFile != "":
		if c.Key, err = signing.LoadPrivateKey(w.keyFile); err != nil {
			return c, fmt.Errorf("--sign: %w", err)
		}
	}
	return c, c.Check()
}

func readPoolRequirement(f *pflag.FlagSet) (need qos.Requirement, err error) {
	for _, name := range append([]string{"delivery", "share"}, poolRequirements...) {
		if flag := f.Lookup(name); flag.Changed && err == nil {
			err = need.Set(name, flag.Value.String())
		}
	}
	if err == nil && need.Where != "" {
		if _, err = filter.CompileCondition(need.Where); err != nil {
			err = fmt.Errorf("--where: %w", err)
		}
	}
	return need, err
}
