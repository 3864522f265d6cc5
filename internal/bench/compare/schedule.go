//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// measure runs what the options choose, and passes on each result as it comes.
func measure(ctx context.Context, o options, keep func(line), progress io.Writer) error {
	chosen, err := choose("--scenarios", scenarios, o.scenarios)
	if err != nil {
		return err
	}
	contestants, err := choose("--systems", systems, o.systems)
	if err != nil {
		return err
	}
	contestants = slices.DeleteFunc(contestants, func(s system) bool {
		return !slices.ContainsFunc(chosen, func(sc scenario) bool { return sc.takes(s) })
	})
	if len(contestants) == 0 {
		return fmt.Errorf("%w: none of those systems takes part in those scenarios; leave out --systems", errUsage)
	}
	dir, err := os.MkdirTemp("", "weir-compare")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	tools, err := findTools(ctx, o, dir, contestants)
	if err != nil {
		return err
	}
	keep(line{Setting: new(tools.setting(ctx))})

	began, failures := time.Now(), 0
	for range o.repeats {
		for _, sc := range chosen {
			for _, batch := range sc.batches(contestants, o.serial) {
				results := sc.runBatch(ctx, tools, batch)
				if ctx.Err() != nil {
					return errors.New("interrupted")
				}
				for _, r := range results {
					keep(line{Result: &r})
					fmt.Fprintf(progress, "%4.0fs %-10s %-17s %s\n", time.Since(began).Seconds(), r.Table, r.System, sc.summary(r))
					if r.Failed != "" {
						failures++
					}
				}
			}
		}
	}
	if failures > 0 {
		return fmt.Errorf("runs that failed: %d; their rows say why", failures)
	}
	return nil
}

// batches groups the systems that run side by side. A peer whose alarms wait
// behind a full buffer minds its neighbours less, and goes with others like it.
func (sc scenario) batches(contestants []system, serial bool) (batches [][]system) {
	weight := func(s system) float64 {
		if sc.aim == promptAlarms && s.isPeer() && !s.isTuned() {
			return sc.weight / 3
		}
		return sc.weight
	}
	contestants = slices.DeleteFunc(slices.Clone(contestants), func(s system) bool { return !sc.takes(s) })
	slices.SortStableFunc(contestants, func(a, b system) int { return cmp.Compare(weight(b), weight(a)) })
	var room float64
	for _, s := range contestants {
		if serial || weight(s) > room+1e-9 {
			batches, room = append(batches, nil), 1
		}
		batches[len(batches)-1], room = append(batches[len(batches)-1], s), room-weight(s)
	}
	return batches
}

// runBatch sets all trials up before any measures, and ends none before all are done.
func (sc scenario) runBatch(ctx context.Context, tools *tools, batch []system) []result {
	results := make([][]result, len(batch))
	var settingUp, running sync.WaitGroup
	settingUp.Add(len(batch))
	runtime.GC() // now, and not while measuring
	for i, s := range batch {
		setUp := sync.OnceFunc(settingUp.Done)
		t := &trial{
			ctx: ctx, tools: tools, system: s, aim: sc.aim, link: sc.link, network: direct{},
			duration: seconds(sc.length * tools.duration.Seconds()),
			ready:    func() { setUp(); settingUp.Wait() },
		}
		defer t.close()
		running.Go(func() {
			defer setUp()
			results[i] = sc.runTrial(t)
		})
	}
	running.Wait()
	return slices.Concat(results...)
}

func (sc scenario) runTrial(t *trial) (results []result) {
	outcome := result{Skipped: t.tools.absent[t.system.product]}
	if sc.lacks != nil {
		outcome.Skipped = cmp.Or(outcome.Skipped, sc.lacks(t.tools))
	}
	if outcome.Skipped == "" {
		var err error
		if t.dir, err = os.MkdirTemp(t.tools.dir, "trial"); err == nil {
			results, err = sc.run(t)
		}
		if err = errors.Join(err, t.crashes()); err != nil {
			results, outcome.Failed = nil, strings.Join(strings.Fields(err.Error()), " ")
		}
	}
	if results == nil {
		results = slices.Repeat([]result{outcome}, len(sc.tables))
	}
	for i := range results {
		results[i].Table, results[i].System = sc.tables[i].name, t.system.name()
	}
	return results
}

func (sc scenario) summary(r result) string {
	if len(r.Figures) == 0 {
		return excuse(r)
	}
	var parts []string
	for _, c := range sc.tables[0].columns {
		if v, ok := r.Figures[c.key]; ok {
			parts = append(parts, c.key+"="+v.String())
		}
	}
	return strings.Join(parts, " ")
}
