//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/netem"
)

type outcome string

const (
	targetMet    outcome = "met"
	targetMissed outcome = "**missed**"
	unjudged     outcome = "not judged"
)

// verdict is how weir did against one target.
type verdict struct {
	target, measured string
	outcome          outcome
}

func judged(met bool, target, measured string) verdict {
	if met {
		return verdict{target, measured, targetMet}
	}
	return verdict{target, measured, targetMissed}
}

func atMost(what string, value, limit figure, unit string) verdict {
	return judged(value <= limit, fmt.Sprintf("%s at most %v%s", what, limit, unit), value.String()+unit)
}

func atLeast(what string, value, limit figure, unit string) verdict {
	return judged(value >= limit && value != never, fmt.Sprintf("%s at least %v%s", what, limit, unit), value.String()+unit)
}

// against judges by the best of the rivals, which is the greatest by order.
func against(target string, rivals rows, order func(a, b row) int, judge func(best row) (met bool, measured string)) verdict {
	if len(rivals) == 0 {
		return verdict{target, "no such peer was measured", unjudged}
	}
	met, measured := judge(slices.MaxFunc(rivals, order))
	return judged(met, target, measured)
}

func highest(key string) func(a, b row) int {
	return func(a, b row) int { return cmp.Compare(a.median(key), b.median(key)) }
}

func lowest(key string) func(a, b row) int {
	return func(a, b row) int { return highest(key)(b, a) }
}

// alarmTarget is the most, in milliseconds, for the alarms' p99: 1.5 times the delay, 5 ms, and the time to send 1,500 bytes.
func alarmTarget(link netem.Shape) figure {
	return milliseconds(link.Delay*3/2 + 5*time.Millisecond + seconds(1500*8/float64(link.BitsPerSecond)))
}

func judgeAlarms(weir row, link netem.Shape) verdict {
	return atMost("Alarm p99", weir.median("alarm_p99_ms"), alarmTarget(link), " ms")
}

func judgeOverload(link netem.Shape, payloadPercent figure) func(row, rows) []verdict {
	return func(weir row, peers rows) []verdict {
		payload := weir.median("payload_pct")
		return []verdict{
			judgeAlarms(weir, link),
			atLeast("Bulk payload", payload, payloadPercent, "%"),
			against("More bulk payload than any peer", peers, highest("payload_pct"), func(best row) (bool, string) {
				return payload > best.median("payload_pct"), fmt.Sprintf("%v%%; %s has %v%%, with an alarm p99 of %v ms",
					payload, best.system.name(), best.median("payload_pct"), best.median("alarm_p99_ms"))
			}),
		}
	}
}

func judgeChange(link netem.Shape) func(row, rows) []verdict {
	restored := func(r row) figure { return max(r.median("alarms_back_s"), r.median("link_used_s")) }
	ahead := func(a, b row) int {
		return cmp.Or(cmp.Compare(restored(b), restored(a)), highest("payload_pct")(a, b))
	}
	return func(weir row, peers rows) []verdict {
		return []verdict{
			atMost(fmt.Sprintf("Alarms back within %v ms after", 2*alarmTarget(link)), weir.median("alarms_back_s"), 3, " s"),
			atMost("The link 80% used after", weir.median("link_used_s"), 5, " s"),
			against("Both sooner than any hand-tuned peer, or as soon with more payload", peers.of(system.isTuned), ahead, func(best row) (bool, string) {
				return restored(weir) != never && ahead(weir, best) > 0, fmt.Sprintf("%v s and %v%%; %s has %v s and %v%%",
					restored(weir), weir.median("payload_pct"), best.system.name(), restored(best), best.median("payload_pct"))
			}),
		}
	}
}
