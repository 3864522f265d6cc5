// Package demo runs a small refinery in one process, and narrates what it
// measures there.
package demo

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/load"
)

// DefaultLength is how long the story takes at its own pace.
const DefaultLength = 25 * time.Second

// Options say how to run the demo.
type Options struct {
	// For is its length. A short one hurries the story, as far as the mesh
	// allows. After a long one's story, the refinery keeps running.
	For time.Duration
	Out io.Writer
	// PrintTrace shows an event's way as `weir trace` does.
	PrintTrace func(io.Writer, api.TracedEvent)
}

// show is one run of the demo.
type show struct {
	*refinery
	Options
	start   time.Time
	sensors sync.WaitGroup
	// switchOn starts a sensor, unless it runs already.
	switchOn func(*load.Flow)
	// queryText is the leak query as it began to run.
	queryText string
}

// Run returns when the demo is over, or with no error when ctx ends.
func Run(ctx context.Context, o Options) error {
	r, err := startRefinery(ctx)
	if err == nil {
		s := &show{refinery: r, Options: o, start: time.Now()}
		err = errors.Join(s.run(ctx), r.close())
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // an interruption is how a long demo ends
	}
	return err
}

func (s *show) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer s.sensors.Wait()
	defer fail(nil)
	running := map[*load.Flow]bool{}
	s.switchOn = func(sensor *load.Flow) {
		if !running[sensor] {
			running[sensor] = true
			s.sensors.Go(func() { fail(sensor.Publish(ctx)) })
		}
	}

	s.introduce()
	if err := s.submitLeakQuery(ctx); err != nil {
		return err
	}
	if err := s.Tank().Start(); err != nil {
		return err
	}
	switch err := s.tellStory(ctx); {
	case errors.Is(err, errTakenOver):
		s.heading("The console has taken over the links and the tank, so the story ends here.")
		s.switchOn(s.alarms)
		s.switchOn(s.vibration)
	case err != nil:
		return err
	case s.For <= DefaultLength:
		s.say("\nTo explore the mesh and its console for longer: weir demo --for 10m")
		return nil
	}
	return s.keepRunning(ctx, s.start.Add(s.For))
}

var errTakenOver = errors.New("a console's controls have been used")

func (s *show) tellStory(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s.sensors.Go(func() {
		select {
		case <-s.Touched():
			end(errTakenOver)
		case <-ctx.Done():
		}
	})
	story := min(s.For, DefaultLength)
	for _, act := range []struct {
		play    func(ctx context.Context, until time.Time) error
		percent int // of the story, at its end
	}{{s.quiet, 12}, {s.overload, 52}, {s.cut, 80}, {s.repair, 95}, {s.leak, 100}} {
		until := notBeforeShortestAct(s.start.Add(story * time.Duration(act.percent) / 100))
		if err := act.play(ctx, until); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

// watch waits until a time, and returns the period since from.
func watch(ctx context.Context, from, until time.Time) (load.Period, error) {
	ctxtime.Sleep(ctx, time.Until(until))
	return load.Since(from), context.Cause(ctx)
}
