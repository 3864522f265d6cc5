package demo

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/units"
)

const (
	// shortestAct holds enough alarms to report on.
	shortestAct = 500 * time.Millisecond
	reportEvery = 10 * time.Second
)

func (s *show) quiet(ctx context.Context, until time.Time) error {
	s.heading("A gas detector at %s sends %d alarms a second to %s, at priority 9.", tanks, alarmsPerSecond, control)
	from := time.Now()
	s.switchOn(s.alarms)
	period, err := watch(ctx, from, until)
	if err != nil {
		return err
	}
	s.row("route", "%s", formatPath(byUplink))
	return s.reportAlarms(ctx, period)
}

func (s *show) overload(ctx context.Context, until time.Time) error {
	s.heading("The pumps add vibration data: twice what the uplink carries, at priority 1, valid for 2 s.")
	from, carriedBefore := time.Now(), s.Carried(gateway, control)
	s.switchOn(s.vibration)
	period, err := watch(ctx, from, until)
	if err != nil {
		return err
	}
	used := 8 * float64(s.Carried(gateway, control)-carriedBefore) / period.Seconds()
	if err := s.reportAlarms(ctx, period); err != nil {
		return err
	}
	s.reportVibration(period)
	s.row("uplink", "%.0f%% used, %.0f%% by vibration data",
		100*used/uplinkBitsPerSecond, 100*s.vibration.Goodput(period)/uplinkBitsPerSecond)
	if err := errors.Join(s.reportQueue(ctx), s.reportDrops(ctx)); err != nil {
		return err
	}
	return s.traceAlarm(ctx)
}

func (s *show) reportQueue(ctx context.Context) error {
	status, err := s.Status(ctx, gateway)
	for _, link := range status.Links {
		if link.Peer == control {
			s.row(gateway, "has measured the uplink at %s; %d events wait for it",
				units.FormatRate(float64(link.BitsPerSecond)), link.QueuedEvents)
		}
	}
	return err
}

func (s *show) traceAlarm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*api.TraceWait)
	defer cancel()
	reply, err := api.Call[api.TraceReply](ctx, s.Conn(control), api.SubjectTrace, api.TraceRequest{Subject: alarmSubject, Since: "1s"})
	if err != nil {
		return err
	}
	for _, event := range slices.Backward(reply.Events) {
		if event.Outcome == api.OutcomeDelivered {
			s.say("\n%sThe latest alarm, as `weir trace %s` shows it:\n", indent, alarmSubject)
			s.PrintTrace(&indented{w: s.Out}, event)
			break
		}
	}
	return nil
}

func (s *show) cut(ctx context.Context, until time.Time) error {
	s.heading("The uplink goes silent. Nothing closes, and no node is told.")
	from := time.Now()
	s.Link(gateway, control).Stall()
	period, err := s.followRoute(ctx, byMast, from, until)
	if err != nil {
		return err
	}
	_, gap := s.alarms.Arrivals(period)
	s.row("gap", "%s without an alarm", formatDuration(gap))
	return s.reportAlarms(ctx, period)
}

func (s *show) repair(ctx context.Context, until time.Time) error {
	s.heading("The uplink comes back, and delivers the stale bytes that it held.")
	from := time.Now()
	s.Link(gateway, control).Resume()
	period, err := s.followRoute(ctx, byUplink, from, until)
	if err != nil {
		return err
	}
	if err := s.reportAlarms(ctx, period); err != nil {
		return err
	}
	all := s.alarms.Report(load.Period{From: s.start, To: period.To})
	s.heading("In all, %d of %d alarms arrived, with %d duplicates.", all.Sent-all.Missing, all.Sent, all.Duplicates)
	return s.reportDrops(ctx)
}

// followRoute waits for the alarms to take a path, and then watches them on it.
func (s *show) followRoute(ctx context.Context, path []string, from, until time.Time) (load.Period, error) {
	if err := s.awaitRoute(ctx, path); err != nil {
		return load.Period{}, err
	}
	s.row("route", "%s, after %s", formatPath(path), formatDuration(time.Since(from)))
	return watch(ctx, from, notBeforeShortestAct(until))
}

func notBeforeShortestAct(until time.Time) time.Time {
	return time.Now().Add(max(time.Until(until), shortestAct))
}

func (s *show) keepRunning(ctx context.Context, end time.Time) error {
	s.heading("The refinery keeps running under overload. Ctrl-C ends it.")
	s.row("console", "%s", s.consoleURL())
	for from := time.Now(); time.Until(end) > shortestAct; {
		period, err := watch(ctx, from, from.Add(min(reportEvery, end.Sub(from))))
		if err != nil {
			return err
		}
		if err := s.reportAlarms(ctx, period); err != nil {
			return err
		}
		s.alarms.Forget(from)
		s.vibration.Forget(from)
		from = period.To
	}
	return nil
}
