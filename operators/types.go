package operators

const (
	longestSpan = "8760h" // a year
	maxCount    = 1_000_000
	// percentile stands in Param.Values for p1, p99.9 and the like.
	percentile = "pN"
)

func builtIn() []Descriptor {
	one := func() []Port { return []Port{{Name: "in"}} }
	two := func() []Port { return []Port{{Name: "left"}, {Name: "right"}} }
	span := func(name, summary string, required bool) Param {
		return Param{Name: name, Kind: Span, Summary: summary, Required: required, Min: "1ms", Max: longestSpan, MaxCount: maxCount, Fixed: true}
	}
	field := Param{Name: "field", Kind: Text, Summary: "the number to read: a name, or a dotted path", Default: "value", Fixed: true}
	lateness := Param{Name: "lateness", Kind: Duration, Summary: "how far out of order an event may come", Default: "1s", Min: "0s", Max: longestSpan}
	idle := Param{Name: "idle", Kind: Duration, Summary: "how long a silent input is waited for; by default window + lateness, and 5s at least", Min: "10ms", Max: longestSpan}
	joinIdle := idle
	joinIdle.Summary = "how long a silent input is waited for; by default within + lateness, and 1m at least"
	trend := span("window", "the latest time, or count of events, to fit", true)
	trend.Fixed = false

	return []Descriptor{
		{Type: "source", Summary: "Takes the events of a subject.", Output: "the events", Params: []Param{
			{Name: "subject", Kind: Subject, Summary: "may hold wildcards and tokens", Required: true, Fixed: true},
		}},
		{Type: "sink", Summary: "Publishes each event.", Inputs: one(), Params: []Param{
			{Name: "subject", Kind: Subject, Summary: "may hold the sources' tokens", Required: true},
			{Name: "body", Kind: Expression, Summary: "the whole payload: a string as it is, anything else as JSON"},
		}},
		{Type: "generate", Summary: "Makes test readings.", Output: `{"value"}`, Params: []Param{
			{Name: "every", Kind: Duration, Summary: "the time between readings", Default: "1s", Min: "1ms", Max: longestSpan},
			{Name: "value", Kind: Expression, Summary: "sees n, which counts from 0, and t, the seconds since 1970", Default: "n"},
		}},
		{Type: "filter", Summary: "Passes the events that meet a condition.", Inputs: one(), Output: "the event", Params: []Param{
			{Name: "where", Kind: Condition, Summary: "what to pass", Required: true},
		}},
		{Type: "map", Summary: "Sets fields.", Inputs: one(), Output: "the event with those fields set", Params: []Param{
			{Name: "set", Kind: Fields, Summary: "each expression sees the event as it came", Required: true},
		}},
		{Type: "drop", Summary: "Thins a stream.", Inputs: one(), Output: "all but every Nth event", Params: []Param{
			{Name: "one-in", Kind: Count, Summary: "N", Required: true, Min: "1", Max: "1000000000"},
		}},
		{Type: "aggregate", Summary: "Sums up each window that is not empty, or with no window all events so far.", Inputs: one(),
			Output: `{"value","count","start","end"}, and "key" with by`, Params: []Param{
				{Name: "fn", Kind: Text, Summary: "the function", Required: true,
					Values: []string{"count", "sum", "avg", "min", "max", "stddev", "first", "last", "median", percentile}},
				field,
				span("window", "its length", false),
				span("step", "from one window's start to the next; by default the window", false),
				{Name: "by", Kind: Expression, Summary: "a key, each value of which has windows of its own", Fixed: true},
				lateness, idle,
			}},
		{Type: "join", Summary: "Pairs events that are close in time.", Inputs: two(), Output: `{"left","right"}, at the later time`, Params: []Param{
			{Name: "within", Kind: Duration, Summary: "the most that the two times differ by", Required: true, Min: "0s", Max: longestSpan},
			{Name: "on", Kind: Expression, Summary: "a key that must be equal", Fixed: true},
			{Name: "set", Kind: Fields, Summary: "further fields, from left and right"},
			lateness, joinIdle,
		}},
		{Type: "regression", Summary: "Fits a line by least squares, and forecasts when it reaches a level.", Inputs: one(),
			Output: `{"value","slope","remaining","count"}: the slope is per second, and remaining is in seconds or null`, Params: []Param{
				field, trend,
				{Name: "start", Kind: Number, Summary: "emit only for values at or past this, on the way to alarm"},
				{Name: "alarm", Kind: Number, Summary: "the level to forecast"},
			}},
		{Type: "trigger", Summary: "Turns an event into a command.", Inputs: one(), Output: `{"command","cause"}`, Params: []Param{
			{Name: "command", Kind: Text, Summary: "its name", Required: true},
			{Name: "every", Kind: Duration, Summary: "the least event time between two commands", Default: "0s", Min: "0s", Max: longestSpan},
			{Name: "when", Kind: Condition, Summary: "which events set it off; by default all"},
			{Name: presetKey, Kind: Text, Summary: presetSummary, Values: []string{"valve", "battery"}},
		}, Presets: []Preset{
			{"valve", []Setting{{"command", "close-valve"}, {"every", "30s"}}},
			{"battery", []Setting{{"command", "replace-battery"}, {"every", "1h"}}},
		}},
		{Type: "union", Summary: "Merges streams.", Inputs: []Port{{Name: "in", Many: true}}, Output: "every event, as it comes"},
		{Type: "difference", Summary: "Finds what one stream has and another lacks.", Inputs: two(),
			Output: "the left events whose key no right event in their window has", Params: []Param{
				{Name: "window", Kind: Duration, Summary: "its length", Required: true, Min: "1ms", Max: longestSpan, Fixed: true},
				{Name: "on", Kind: Expression, Summary: "the key", Default: "data", Fixed: true},
				lateness, idle,
			}},
		{Type: "sort", Summary: "Orders each window.", Inputs: one(), Output: "the window's events, in order", Params: []Param{
			span("window", "its length", true),
			{Name: "by", Kind: Expression, Summary: "a number or a string; by default the event's time", Fixed: true},
			{Name: "order", Kind: Text, Summary: "the direction", Default: "ascending", Values: []string{"ascending", "descending"}},
			lateness, idle,
		}},
		{Type: "topk", Summary: "Keeps the greatest of each window.", Inputs: one(), Output: "the window's first k events, in order", Params: []Param{
			{Name: "k", Kind: Count, Summary: "how many", Required: true, Min: "1", Max: "10000"},
			span("window", "its length", true),
			{Name: "by", Kind: Expression, Summary: "a number or a string", Default: "value", Fixed: true},
			{Name: "order", Kind: Text, Summary: "ascending keeps the least", Default: "descending", Values: []string{"ascending", "descending"}, Fixed: true},
			lateness, idle,
		}},
	}
}
