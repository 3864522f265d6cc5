package restrict_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/operators"
)

func rules(t *testing.T, text string) *operators.Restrictions {
	t.Helper()
	r, err := operators.ParseRestrictions("node", strings.NewReader("restrictions: "+text))
	if err != nil {
		t.Fatal(err)
	}
	return &r
}

// bind makes a query whose operator x lies between a source and a sink.
func bind(t *testing.T, home, top, x, user string) (*restrict.Terms, *operators.Operator) {
	t.Helper()
	digest := func(digit string) string { return `"sha256:` + strings.Repeat(digit, 64) + `"` }
	queries, err := operators.Parse("query", strings.NewReader(fmt.Sprintf(`name: q
%s
types:
  - {type: spectrum, version: 1.0.0, limits: {memory: 32MiB}, implementations: {
      fast: {digest: %s, require: {labels: {gpu: big}}}, plain: {digest: %s, require: {labels: {arch: amd64}}}}}
operators:
  in:  {type: source, subject: plant.a}
  x:   {in: in, %s}
  out: {type: sink, in: x, subject: out}`, top, digest("a"), digest("b"), x)))
	if err != nil {
		t.Fatal(err)
	}
	carried := restrict.Carried(queries[0], user, rules(t, home))
	return restrict.Bind(queries[0], user, "home", &carried), queries[0].Operator("x")
}

const (
	average = "type: aggregate, fn: avg, window: 1m"
	valve   = "type: trigger, preset: valve"
)

func TestAQueryIsHeldToEveryLevelAboveIt(t *testing.T) {
	const hourly = "{types: [aggregate], parameters: {window: {max: 1h}}}"
	for _, c := range []struct{ home, top, x, want string }{
		{"{system: [" + hourly + "]}", "", average, ""},
		{"{system: [" + hourly + "]}", "", "type: aggregate, fn: avg, window: 2h", "operator x must have window at most 1h (set at the system level of node home), and it has 2h"},
		{"{system: [" + hourly + "]}", "", "type: aggregate, fn: avg", "and it has none"},
		{"{system: [" + hourly + "]}", "", "type: aggregate, fn: avg, window: 10", "and it has 10"},
		{"{system: [{parameters: {fn: [max]}}]}", "", valve, ""},
		{"{domains: {d: {rules: [{deny: true}]}}}", "", average, ""},
		{"{domains: {d: {rules: [{deny: true}]}}}", "domain: d", average, "may not be of the type aggregate (set at the domain level (d) of node home)"},
		{"{domains: {d: {users: [ops], rules: [{deny: true}]}}}", "", average, "the domain level (d)"},
		{"{domains: {d: {subjects: ['*.a'], rules: [{deny: true}]}}}", "", average, "the domain level (d)"},
		{"{domains: {d: {subjects: [out], rules: [{deny: true}]}}}", "", average, "the domain level (d)"},
		{"{domains: {d: {subjects: [plant.b], users: [lab], rules: [{deny: true}]}}}", "", average, ""},
		{"{}", "restrictions: [{presets: [valve]}]", valve + ", when: value > 1", ""},
		{"{}", "restrictions: [{presets: [valve]}]", valve + ", every: 1s", "must take the preset valve as it is (set at the application level), and it changes every"},
		{"{}", "restrictions: [{presets: [battery]}]", valve, "and it takes valve"},
		{"{system: [{limits: {memory: 16MiB}}]}", "", "type: spectrum", "may have memory 16 MiB at most (set at the system level of node home), and it asks for 32 MiB"},
		{"{system: [{limits: {cpu: 0.1}}]}", "", average + ", limits: {cpu: 0.2}", "may have cpu 0.1 at most"},
		{"{system: [" + hourly + "]}", "restrictions: [{types: [aggregate], parameters: {window: {max: 2h}}}]", average, "the application level goes beyond window at most 1h (set at the system level of node home)"},
		{"{system: [" + hourly + "]}", "restrictions: [{types: [aggregate], parameters: {window: [1m, 5m]}}]", average, ""},
		{"{system: [{lifetime: 1h}]}", "lifetime: 2h", average, "the user level goes beyond the lifetime of 1h"},
		{"{system: [{types: [trigger], lifetime: 1h}]}", "lifetime: 2h", average, ""},
		{"{system: [{require: {nodes: [a, b]}}]}", "", average + ", require: {nodes: [b, c]}", "operator x goes beyond the nodes a, b"},
		{"{system: [{require: {labels: {zone: n}}}]}", "", average + ", require: {labels: {zone: s}}", "operator x goes beyond the label zone=n"},
	} {
		terms, _ := bind(t, c.home, c.top, c.x, "ops")
		if err := terms.Check(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestADomainMayOnlyNarrowTheSystem(t *testing.T) {
	for domain, ok := range map[string]bool{
		"{limits: {memory: 1MiB}, lifetime: 1h}": true, "{types: [sink], limits: {memory: 3MiB}}": true,
		"{limits: {memory: 3MiB}}": false, "{types: [join], limits: {memory: 3MiB}}": false, "{lifetime: 25h}": false,
	} {
		r := rules(t, "{system: [{limits: {memory: 2MiB}, lifetime: 24h}], domains: {d: {rules: ["+domain+"]}}}")
		if err := restrict.CheckNode(r); (err == nil) != ok {
			t.Errorf("%s: got %v", domain, err)
		}
	}
}

func TestAHostAddsItsOwnRules(t *testing.T) {
	for _, c := range []struct{ home, top, x, host, want string }{
		{"{}", "", average + ", require: {group: plant, labels: {arch: amd64}, nodes: [h], free-memory: 1GiB}", "{host: [aggregate]}", ""},
		{"{}", "", average + ", require: {group: plant/south}", "{}", "requires the group plant/south (set at the user level)"},
		{"{}", "", average + ", require: {free-memory: 2GiB}", "{}", "requires 2 GiB of free memory"},
		{"{system: [{require: {labels: {zone: n}}}]}", "", average, "{}", "requires the label zone=n (set at the system level of node home)"},
		{"{system: [{require: {labels: {zone: n}}}]}", "", average, "{system: [{require: {labels: {zone: n}}}]}", "of node home)"},
		{"{}", "", average, "{host: none}", "requires a node that hosts the type aggregate (set at the system level of node h)"},
		{"{}", "", "type: spectrum", "{host: [built-in]}", "hosts the type spectrum"},
		{"{}", "", "type: spectrum", "{host: [spectrum@1.0.0]}", ""},
		{"{}", "", average, "{domains: {d: {subjects: [plant.>], rules: [{parameters: {fn: [max]}}]}}}", "must have fn max (set at the domain level (d) of node h)"},
		{"{}", "", average, "{system: [{lifetime: 1h}]}", "must be in a query whose lifetime is 1h at most"},
		{"{}", "lifetime: 1h", average, "{system: [{lifetime: 1h}]}", ""},
	} {
		terms, x := bind(t, c.home, c.top, c.x, "")
		host := &restrict.Node{Name: "h", Labels: map[string]string{"arch": "amd64"}, Groups: []string{"plant/north"}, FreeMemoryBytes: 1 << 30, Restrictions: rules(t, c.host)}
		found := terms.Misfits(x, host)
		if len(found) != min(len(c.want), 1) || len(found) > 0 && !strings.Contains(found[0].Explain(x), c.want) {
			t.Errorf("%+v: got %+v", c, found)
		}
		if hint := terms.Need(x).Distance(host); hint > restrict.Distance(found) {
			t.Errorf("%+v: a search would pass over a node that is as close as %d, taking it for %d", c, restrict.Distance(found), hint)
		}
	}
}

func TestANodeTakesTheFirstImplementationThatFitsWithinTheLeastLimits(t *testing.T) {
	terms, x := bind(t, "{system: [{limits: {cpu: 0.2}}]}", "", "type: spectrum", "")
	host := &restrict.Node{Name: "h", Labels: map[string]string{"arch": "arm"}, Restrictions: rules(t, "{system: [{limits: {cpu: 0.4, timeout: 5ms}}]}")}
	if len(terms.Misfits(x, host)) != 1 {
		t.Errorf("with neither label got %v", terms.Misfits(x, host))
	}
	for _, c := range [][3]string{{"arch", "amd64", "plain"}, {"gpu", "big", "fast"}} {
		if host.Labels[c[0]] = c[1]; restrict.Implementation(x.Added(), host).Name != c[2] || len(terms.Misfits(x, host)) > 0 {
			t.Errorf("with %v got %+v", host.Labels, restrict.Implementation(x.Added(), host))
		}
	}
	if got, want := terms.Limits(x, host), (operators.Limits{MemoryBytes: 32 << 20, CPU: 0.2, Timeout: 5 * time.Millisecond}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
