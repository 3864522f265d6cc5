package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/signing"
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
	{"confidential", "only events kept within `GROUP`; no node outside it sees --where"},
}

func registerRequirement(f *pflag.FlagSet) {
	for _, flag := range requirementFlags {
		f.String(flag.name, "", flag.usage)
	}
	f.StringArray("signed-by", nil, "only events that `KEY` signed: a publisher's .pub or .key file, or the line in its .pub (repeatable)")
}

// readSigners sorts the keys, so that a durable subscription's may be given in any order.
func readSigners(f *pflag.FlagSet) (string, error) {
	given := f.Lookup("signed-by").Value.(pflag.SliceValue).GetSlice()
	keys := make([]string, len(given))
	for i, textOrPath := range given {
		key, err := signing.LoadPublicKey(textOrPath)
		if err != nil {
			return "", fmt.Errorf("--signed-by: %w", err)
		}
		keys[i] = key.String()
	}
	slices.Sort(keys)
	return strings.Join(slices.Compact(keys), ","), nil
}

// readRequirement refuses what a node would refuse.
func readRequirement(f *pflag.FlagSet) (need qos.Requirement, err error) {
	if need.SignedBy, err = readSigners(f); err != nil {
		return need, err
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
