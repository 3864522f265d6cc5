package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
)

// traits are a node as the test knows it, with no help from the code under test.
type traits struct {
	gpu, safe, member, hostsNone, deniesMaps bool
}

// ruled is a chain of a filter, a map and a count, under restrictions at all four levels.
type ruled struct {
	w *world
	// The system wants counts in a safe zone, the domain maps on members, the application filters on a gpu, and the user the count apart from the map.
	system, domain, application, apart, confidential bool
	// A template has two instances, and a module takes the map's place.
	template, module, guaranteed bool
	traits                       map[string]*traits
	// taken is how many events each task had at the last look.
	taken map[*task]uint64
}

func drawTraits(t *rapid.T) traits {
	often := func(name string) bool { return rapid.IntRange(0, 3).Draw(t, name) < 3 }
	return traits{often("gpu"), often("safe"), often("member"), !often("hosts"), !often("maps")}
}

func (r *ruled) become(n *node, is traits) {
	*r.traits[n.config.Name] = is
	n.config.Labels = map[string]string{"gpu": fmt.Sprint(is.gpu), "safe": fmt.Sprint(is.safe)}
	system := []string{fmt.Sprintf("{types: [map, added], deny: %v}", is.deniesMaps)}
	host, domains := "all", "{}"
	if is.hostsNone {
		host = "none"
	}
	if n.config.Name == "home" {
		if r.system {
			system = append(system, "{types: [aggregate], require: {labels: {safe: true}}}")
		}
		if r.domain {
			domains = "{d: {subjects: [x.>], rules: [{types: [map, added], require: {group: plant}}]}}"
		}
	}
	n.restrictBy(fmt.Sprintf("{host: %s, system: [%s], domains: %s}", host, strings.Join(system, ", "), domains))
}

func (r *ruled) allows(id, node string) bool {
	is := r.traits[node]
	switch {
	case id == "in", id == "out":
		return true
	case is.hostsNone:
		return false
	case id == "high":
		return is.gpu || !r.application
	case id == "wide":
		return !is.deniesMaps && (is.member || !r.domain)
	}
	return is.safe || !r.system
}

// check looks at every task that has taken an event since the last look, and at all that a node holds.
func (r *ruled) check() {
	for _, n := range r.w.nodes {
		running := map[instanceKey][]string{}
		for _, t := range n.tasks {
			id := sourceOf(t.uses[0].plan.standing.read().Tasks[t.uses[0].index])
			if t.run == nil {
				continue
			}
			before, known := r.taken[t]
			if r.taken[t] = t.run.Counts().In; (known && r.taken[t] > before || !t.suspended) && !r.allows(id, n.config.Name) {
				r.w.t.Fatalf("%s runs on %s, which is %+v", id, n.config.Name, *r.traits[n.config.Name])
			}
			if !t.suspended {
				running[t.uses[0].plan.instanceKey] = append(running[t.uses[0].plan.instanceKey], id)
			}
			if len(t.history().groups) > 0 && !r.traits[n.config.Name].member {
				r.w.t.Fatalf("%s on the outsider %s has had confidential events", id, n.config.Name)
			}
		}
		for _, ids := range running {
			if r.apart && slices.Contains(ids, "wide") && slices.Contains(ids, "total") {
				r.w.t.Fatalf("the map and the count both run on %s", n.config.Name)
			}
		}
		for _, h := range n.plans {
			for _, s := range h.spares {
				if len(s.Groups) > 0 && !r.traits[n.config.Name].member {
					r.w.t.Fatalf("the outsider %s keeps confidential state", n.config.Name)
				}
			}
		}
	}
}

// possible reports whether the nodes, as they are, could run all of it.
func (r *ruled) possible() bool {
	fitting := func(id string) (nodes []string) {
		for node, is := range r.traits {
			if r.allows(id, node) && (is.member || !r.confidential) {
				nodes = append(nodes, node)
			}
		}
		return nodes
	}
	maps, counts := fitting("wide"), fitting("total")
	return len(fitting("high")) > 0 && len(maps) > 0 && len(counts) > 0 && (!r.apart || len(maps) > 1 || len(counts) > 1 || maps[0] != counts[0])
}

func (r *ruled) text(name string) string {
	text := "name: " + name + `
operators:
  in:    {type: source, subject: "x.a"}
  high:  {type: filter, in: in, where: value > 0}
  wide:  {type: map, in: high, set: {more: value}}
  total: {type: aggregate, in: wide, fn: count}
  out:   {type: sink, in: total, subject: "out.` + name + `.a"}
`
	if r.template {
		text = strings.ReplaceAll(text, `.a"`, `.{tank}"`)
	}
	if r.module {
		text = strings.Replace(text, "type: map, in: high, set: {more: value}", "type: tally, in: high", 1)
		text += fmt.Sprintf("types: [{type: tally, version: 1.0.0, implementations: {plain: {digest: %q}}}]\n", plainDigest)
	}
	if r.apart {
		text = strings.Replace(text, "fn: count", "fn: count, apart: [wide]", 1)
	}
	if r.application {
		text += "restrictions: [{types: [filter], require: {labels: {gpu: true}}}]\n"
	}
	if r.guaranteed {
		text += "qos: {delivery: exactly-once}\n"
	}
	return text
}

// redraw gives a node new traits.
func (r *ruled) redraw(t *rapid.T, n *node) {
	is, name := drawTraits(t), n.config.Name
	// What a node has read, it cannot unread. And the home's own rules bind the query everywhere.
	is.member = is.member || r.confidential && (r.traits[name].member || name == "home" || strings.HasPrefix(name, "site"))
	is.deniesMaps = is.deniesMaps && name != "home"
	r.become(n, is)
}

func drawRuled(t *rapid.T) *ruled {
	flip := func(name string) bool { return rapid.Bool().Draw(t, name) }
	w := newWorld(t, rapid.Uint64().Draw(t, "seed"), "home", "a", "b", "site", "site2")
	r := &ruled{
		w, flip("system"), flip("domain"), flip("application"), flip("apart"), flip("confidential"),
		flip("template"), flip("module"), flip("guaranteed"), map[string]*traits{}, map[*task]uint64{},
	}
	w.runModules(ms)
	for _, n := range w.nodes {
		is := new(traits)
		r.traits[n.config.Name] = is
		n.restartWith(func(c *Config) {
			c.Groups = func() []string { return map[bool][]string{true: {"plant/north"}}[is.member] }
		})
		r.redraw(t, n)
	}
	return r
}

// staysPut fails if any instance gets a new plan while nothing changes.
func (r *ruled) staysPut() {
	epochs := func() (sum uint64) {
		for _, q := range r.w.node("home").queries {
			for _, in := range q.instances {
				sum += in.epoch
			}
		}
		return sum
	}
	before := epochs()
	if r.w.run(lastHealth + time.Minute); epochs() != before {
		r.w.t.Fatalf("it is planned again and again: %+v", r.w.node("home").shown("q"))
	}
}

func TestNoPlacementOrMigrationBreaksARestriction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRuled(t)
		w, home := r.w, r.w.node("home")
		queries, tanks, sites := []string{"q", "twin"}[:rapid.IntRange(1, 2).Draw(t, "queries")], []string{"a"}, w.nodes[3:4]
		if r.template {
			tanks = append(tanks, "b")
		}
		var texts []string
		for _, name := range queries {
			texts = append(texts, r.text(name))
		}
		if err := home.trySubmit(texts...); err != nil {
			if r.possible() {
				t.Fatalf("it was refused, though it fits %+v: %v", r, err)
			}
			w.until("nothing is left", w.isEmpty)
			return
		}
		sent, disturbed := 0, false
		flow := func(d time.Duration) {
			for end := w.now + d; w.now < end; sent++ {
				for _, tank := range tanks {
					sites[sent%len(sites)].send("x."+tank, 1, func(e *event.Event) {
						if e.Kept = r.guaranteed; r.confidential {
							e.Group = "plant"
						}
					})
				}
				w.run(200 * ms)
				r.check()
			}
		}
		flow(time.Second)
		for range rapid.IntRange(1, 8).Draw(t, "changes") {
			n := w.nodes[rapid.IntRange(0, len(w.nodes)-1).Draw(t, "node")]
			switch rapid.IntRange(0, 8).Draw(t, "change") {
			case 0:
				home.Move(w.now, api.QueryMoveRequest{Name: "q", Operator: "total", Node: n.config.Name}, func(api.QuerySummary, error) {})
			case 1:
				n.start()
				disturbed = true
			case 2:
				n.side = 1 - n.side
			case 3:
				sites = w.nodes[3:]
			case 4:
				w.loss = 0.1 - w.loss
			default:
				r.redraw(t, n)
			}
			w.run(0)
			flow(time.Duration(rapid.IntRange(1, 25).Draw(t, "fifths")) * 200 * ms)
		}
		for _, n := range w.nodes {
			disturbed, n.side = disturbed || n.side != 0 || n.Status().Recoveries > 0, 0
		}
		w.loss = 0
		w.run(2 * time.Minute)
		flow(3 * time.Second)
		w.run(2 * time.Minute)
		for _, name := range queries {
			for _, tank := range tanks {
				switch q, out := home.shown(name), "out."+name+"."+tank; {
				case !r.possible():
				case q.State != api.QueryRunning || len(w.bodies(out)) == 0:
					t.Fatalf("it fits the nodes, and is %+v", q)
				case r.guaranteed || !disturbed:
					w.countsTo(out, sent)
				}
			}
		}
		if rapid.IntRange(0, 7).Draw(t, "rest") == 3 {
			w.run(lastHealth)
			r.staysPut()
		}
		for _, name := range queries {
			home.stopQuery(name)
		}
		w.until("nothing is left", w.isEmpty)
	})
}
