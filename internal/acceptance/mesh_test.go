package acceptance

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// mesh is a lab whose failures end the test.
type mesh struct {
	*lab.Lab
	t *testing.T
	// hub is where the links to control end.
	hub string
}

func link(a, b string, delay time.Duration) topology.Link {
	return topology.Link{A: a, B: b, Delay: delay}
}

// start makes the test parallel, as each spends its time waiting.
func start(t *testing.T, options lab.Options, links ...topology.Link) mesh {
	t.Helper()
	t.Parallel()
	configure := options.Configure
	options.Configure = func(c *broker.Config) {
		if c.Horizon = horizon.Of(t); configure != nil {
			configure(c)
		}
	}
	hub := "control"
	if !slices.ContainsFunc(links, func(l topology.Link) bool { return l.B != "control" }) {
		hub = hubOf(t)
	}
	if hub != "control" {
		for i := range links {
			links[i].B = hub
		}
		links = append(links, link(hub, "control", 0))
	}
	plan := topology.Topology{Links: links}
	for _, l := range links {
		for _, name := range []string{l.A, l.B} {
			if !slices.Contains(plan.Nodes, name) {
				plan.Nodes = append(plan.Nodes, name)
			}
		}
	}
	running, err := lab.Start(testmesh.Context(t), plan, options)
	must(t, err)
	t.Cleanup(func() { must(t, running.Close()) })
	return mesh{running, t, hub}
}

// hubOf is the middle of a star around control. Neighbours are within any
// horizon, so with one of 0 it is a node of its own, in front of control.
func hubOf(t *testing.T) string {
	if horizon.IsZero(t) {
		return "hub"
	}
	return "control"
}

// pathFrom is the path from a point of a star to control, joined by spaces.
func (m mesh) pathFrom(node string) string {
	return strings.Join(slices.Compact([]string{node, m.hub, "control"}), " ")
}

// startPair starts the nodes field and control.
func startPair(t *testing.T) mesh {
	t.Helper()
	return start(t, lab.Options{}, link("field", "control", 2*time.Millisecond))
}

func (m mesh) connect(node string) *client.Client {
	m.t.Helper()
	c, err := client.Connect(m.Node(node).URL())
	must(m.t, err)
	m.t.Cleanup(func() { c.Close() })
	return c
}

func (m mesh) status(node string) api.Status {
	m.t.Helper()
	status, err := m.Status(testmesh.Context(m.t), node)
	must(m.t, err)
	return status
}

// awaitCount waits until one of a node's counts has the wanted value.
func (m mesh) awaitCount(node, what string, want uint64, count func(api.Status) uint64) {
	m.t.Helper()
	must(m.t, m.Await(testmesh.Context(m.t), node, func(s api.Status) error {
		if got := count(s); got != want {
			return fmt.Errorf("it counts %d %s, want %d; withheld %v, dropped %v", got, what, want, s.Withheld, s.Dropped)
		}
		return nil
	}))
}

func (m mesh) awaitWithheld(node, reason string, want uint64) {
	m.t.Helper()
	m.awaitCount(node, reason, want, func(s api.Status) uint64 { return s.Withheld[reason] })
}

// awaitRoute sends no event. A far node has a route kept ready for it once a subscription of its own minds latency.
func (m mesh) awaitRoute(from, to string) {
	m.t.Helper()
	m.subscribe(to, "ready", "ready", qos.Requirement{WarnLatency: time.Minute})
	testmesh.Eventually(m.t, "a route from "+from+" to "+to, func() bool { return lab.PathTo(m.status(from), to) != nil })
}

// sentTo counts the events that the node field has put on a link.
func (m mesh) sentTo(peer string) uint64 {
	m.t.Helper()
	links := m.status("field").Links
	return links[slices.IndexFunc(links, func(l api.Link) bool { return l.Peer == peer })].SentEvents
}

// uplinkBytes counts both directions of a node's link to control.
func (m mesh) uplinkBytes(node string) int64 {
	return m.Carried(node, m.hub) + m.Carried(m.hub, node)
}

// reading is the data of an event.
type reading struct {
	Value float64 `json:"value"`
	Unit  string  `json:"unit,omitempty"`
	Noise []byte  `json:"noise,omitempty"`
}

// noise is incompressible, so that events outweigh a link's own traffic even in a slow run.
func noise(bytes int) []byte {
	b := make([]byte, bytes)
	_, _ = rand.Read(b) // never fails
	return b
}

// offer holds extension attributes.
type offer map[string]string

// sensor is one publisher on one subject.
type sensor struct {
	t               *testing.T
	client          *client.Client
	source, subject string
	offer           offer
}

func (m mesh) sensor(node, source, subject string, o offer) sensor {
	m.t.Helper()
	return sensor{m.t, m.connect(node), source, subject, o}
}

func (s sensor) event(id string, data []byte) event.Event {
	e := event.New()
	e.SetID(id)
	e.SetSource(s.source)
	e.SetType("test.reading")
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded = data
	for name, value := range s.offer {
		e.SetExtension(name, value)
	}
	return e
}

// publish returns once the node has taken the events.
func (s sensor) publish(events ...event.Event) {
	s.t.Helper()
	for _, e := range events {
		must(s.t, s.client.Publish(s.t.Context(), s.subject, e))
	}
	must(s.t, s.client.Flush(testmesh.Context(s.t)))
}

// send publishes readings whose ids are their values.
func (s sensor) send(readings ...reading) {
	s.t.Helper()
	events := make([]event.Event, len(readings))
	for i, r := range readings {
		data, err := json.Marshal(r)
		must(s.t, err)
		events[i] = s.event(strconv.FormatFloat(r.Value, 'f', -1, 64), data)
	}
	s.publish(events...)
}

func (s sensor) sendValues(values ...float64) {
	s.t.Helper()
	for _, value := range values {
		s.send(reading{Value: value})
	}
}

// run publishes in the background until stop is called or the test ends.
func (s sensor) run(every time.Duration, noiseBytes int) (stop func()) {
	done, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for n := 0; ; n++ {
			data, _ := json.Marshal(reading{Value: float64(n), Noise: noise(noiseBytes)}) // cannot fail
			if s.client.Publish(s.t.Context(), s.subject, s.event(strconv.Itoa(n), data)) != nil {
				return
			}
			select {
			case <-time.After(every):
			case <-done:
				return
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(done)
		<-ended
	})
	s.t.Cleanup(stop)
	return stop
}

// ramp has the values from first up to, but not including, end.
func ramp(first, end, noiseBytes int) []reading {
	var readings []reading
	for n := first; n < end; n++ {
		readings = append(readings, reading{Value: float64(n), Noise: noise(noiseBytes)})
	}
	return readings
}

// ids lists the numbers from first up to, but not including, end.
func ids(first, end, step int) []string {
	var list []string
	for n := first; n < end; n += step {
		list = append(list, strconv.Itoa(n))
	}
	return list
}
