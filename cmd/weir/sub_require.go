package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/qos"
)

// requirementFlags each set the qos.Requirement of the same name.
var requirementFlags = []struct{ name, usage string }{
	{"where", "only events that pass the filter `EXPR`, such as 'value > 3.5 && unit == \"bar\"'"},
	{"max-rate", "at most `N` events a second, keeping the newest of each publisher and subject"},
	{"max-bandwidth", "at most this `SIZE` a second, keeping the newest of each publisher and subject"},
	{"every", "the latest event of each publisher and subject, once in this `DURATION`"},
	{"deadband", "only changes of `X` or more"},
	{"field", "the `NAME` of what --deadband compares (default value)"},
	{"max-latency", "only over a path that keeps this `DURATION`; a later event is dropped and reported"},
	{"warn-latency", "prefer a path that keeps this `DURATION`; a later event is delivered and reported"},
	{"min-bandwidth", "only over a path that carries this `SIZE` a second, such as 10Mbit"},
	{"max-age", "only events whose time is at most this `DURATION` ago"},
	{"period", "only publishers that promise an event in each `DURATION`; a miss is reported"},
	{"min-quality", "only events of this `QUALITY`: 0 to 1, or a list such as precision=0.9,completeness=1"},
	{"sources", "only the `N` best publishers of each subject (default all)"},
	{"order", "the `ORDER` of events: source for each publisher's, or time to merge them by time"},
	{"slack", "the longest `DURATION` that --order waits (default 3s for source, 1s for time)"},
	{"priority", "`0-9`: ranks it among its node's subscriptions, within each priority of events (default 4)"},
	{"delivery", "only events that offer at least this `GUARANTEE`: at-least-once or exactly-once"},
}

// unenforcedFlags are refused, since ignoring one would pass for protection.
var unenforcedFlags = []struct{ name, usage string }{
	{"confidential", "only events kept within `GROUP` (refused in this release)"},
	{"signed-by", "only events that `KEY` signed (refused in this release)"},
}

func registerRequirement(f *pflag.FlagSet) {
	for _, flag := range requirementFlags {
		f.String(flag.name, "", flag.usage)
	}
	for _, flag := range unenforcedFlags {
		f.String(flag.name, "", flag.usage)
	}
}

// readRequirement refuses what a node would refuse.
func readRequirement(f *pflag.FlagSet) (qos.Requirement, error) {
	var need qos.Requirement
	for _, flag := range unenforcedFlags {
		if f.Changed(flag.name) {
			return need, fmt.Errorf("%w: this release does not enforce --%s; leave it out", qos.ErrUnsupported, flag.name)
		}
	}
	for _, requirement := range requirementFlags {
		if flag := f.Lookup(requirement.name); flag.Changed {
			if err := need.Set(flag.Name, flag.Value.String()); err != nil {
				return need, err
			}
		}
	}
	if need.Where != "" {
		if _, err := filter.CompileCondition(need.Where); err != nil {
			return need, fmt.Errorf("--where: %w", err)
		}
	}
	return need, need.Check()
}
