package work

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/pool"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/work/child"
	"github.com/weir-mesh/weir/qos"
)

// DeadPrefix and a job's subject make the default subject of its dead letter. No pattern that starts with a wildcard matches it.
const DeadPrefix = "$WEIR.DEAD."

// Config describes a pool. Its errors name the flags of `weir work`.
type Config struct {
	// Subject may hold wildcards, and tokens such as {tank}, which Out and DeadLetter may repeat.
	Subject string
	// Name is found by Run if it is empty.
	Name string
	// Need makes the pool durable if it has a Delivery. Its Share is the subject by default.
	Need   qos.Requirement
	Pool   pool.Config
	Worker child.Spec

	// Out and DeadLetter may be empty. AnswerType is the type of the events that hold answers.
	Out, DeadLetter, AnswerType string
	// Key and Tracer may be nil.
	Key    *signing.PrivateKey
	Tracer trace.Tracer

	// Grace is how long the jobs in hand may take once the pool is told to stop.
	Grace      time.Duration
	TargetWait time.Duration
	// ReportEvery is zero for a report only at the end.
	ReportEvery time.Duration
}

// Observer hears from a pool, on any goroutine.
type Observer interface {
	// Ready says that the mesh knows the pool, and that its workers take jobs. It comes again after a reconnect.
	Ready(self api.Pool, backlog uint64)
	Report(api.PoolStatus, api.PoolReport)
	Verdict(api.Verdict)
	Warn(text string)
}

func (c *Config) pattern() string { return stream.Pattern(c.Subject) }
func (c *Config) share() string   { return cmp.Or(c.Need.Share, c.pattern()) }
func (c *Config) durable() bool   { return c.Need.Delivery > qos.AtMostOnce }

// fill gives a template the values of the tokens in a job's subject.
func (c *Config) fill(template, jobSubject string) string {
	if !strings.Contains(template, "{") {
		return template
	}
	binding, _ := stream.Bind(c.Subject, jobSubject)
	return binding.Fill(template)
}

// Check finds all that is wrong without a node.
func (c *Config) Check() error {
	need := c.Need
	need.Share = c.share()
	if err := cmp.Or(subject.CheckPattern(c.pattern()), need.Check(), c.Pool.Check(), c.checkTarget("out", c.Out), c.checkTarget("dead-letter", c.DeadLetter)); err != nil {
		return err
	}
	switch {
	case c.Name != "" && identity.CheckName(c.Name) != nil:
		return fmt.Errorf("--name: %w", identity.CheckName(c.Name))
	case strings.TrimSpace(c.AnswerType) == "":
		return errors.New("--answer-type is empty; give a type such as com.example.label")
	case c.Grace < 0 || c.ReportEvery < 0 || c.TargetWait <= 0:
		return errors.New("--grace, --report and --target-wait take a positive duration, such as 30s")
	case c.DeadLetter == "" && strings.HasPrefix(c.pattern(), "$") && subject.Overlap(c.pattern(), DeadPrefix+c.pattern()):
		return errors.New("the pool would get its own dead letters; give --dead-letter another subject")
	}
	return checkProgram(c.Worker.Command[0])
}

func (c *Config) checkTarget(flag, template string) error {
	if template == "" {
		return nil
	}
	example := c.fill(template, strings.NewReplacer("*", "x", ">", "x").Replace(c.pattern()))
	switch err := subject.CheckLiteral(example); {
	case err != nil && strings.Contains(template, "{"):
		return fmt.Errorf("--%s is %.80q; use only the tokens that the pool's subject has, and no wildcard", flag, template)
	case err != nil:
		return fmt.Errorf("--%s: %w", flag, err)
	case !natsevent.CanBeKept(example) || strings.HasPrefix(example, api.EventPrefix):
		return fmt.Errorf("--%s is %.80q, which is NATS's or the node's own; choose another subject", flag, template)
	case subject.Overlap(c.pattern(), stream.Pattern(template)) && (c.Subject[0] == '$' || !strings.HasPrefix(template, "$WEIR.")):
		return fmt.Errorf("--%s is %.80q, which the pool would take as jobs again; choose a subject outside %.80q", flag, template, c.Subject)
	}
	return nil
}

func checkProgram(name string) error {
	_, err := exec.LookPath(name)
	switch {
	case err == nil:
		return nil
	case strings.ContainsAny(name, " |;"):
		return fmt.Errorf("the command %.80q is not found; no shell splits it, so give the program and each argument as words of their own", name)
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the command %.80q is not found; give a program on the PATH, or its path, such as ./worker.py", name)
	}
	return fmt.Errorf("the command cannot be run (%w); make it executable, or name its interpreter first", err)
}
