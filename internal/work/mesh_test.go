//go:build linux

package work

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/pool"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func durable(c *Config) { c.Need.Delivery = qos.AtLeastOnce }

func TestPoolsOnOneNodeAndOnOthersShareTheJobs(t *testing.T) {
	t.Parallel()
	nodes := testmesh.Line(t, "a", "b")
	pools := []*running{start(t, nodes[0].URL(), nil), start(t, nodes[0].URL(), nil), start(t, nodes[1].URL(), nil)}
	c, g, sent := call(t, nodes[0].URL()), newGate(t), 0
	testmesh.Eventually(t, "every pool to have a job", func() bool {
		c.send(order{Say: strconv.Itoa(sent), Gate: g.dir})
		sent++
		return !slices.ContainsFunc(pools, func(p *running) bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.last.Taken == 0
		})
	})
	if status := c.why("work-jobs-2").Pool; len(status.Others) != 2 || status.Others[1].Node != "b" {
		t.Errorf("the second pool is %+v", status)
	}
	g.open()
	c.expectEach(sent)
	var done uint64
	for _, p := range pools {
		done += p.finish().Done
	}
	if done != uint64(sent) {
		t.Errorf("the pools did %d of %d jobs", done, sent)
	}
}

func TestNoJobIsLostWhileAPoolLeaves(t *testing.T) {
	t.Parallel()
	nodes := testmesh.Line(t, "a", "b", "c")
	near, _, c := start(t, nodes[1].URL(), nil), start(t, nodes[2].URL(), nil), call(t, nodes[0].URL())
	for i := range 600 {
		if c.send(order{Say: strconv.Itoa(i)}); i == 100 {
			near.stop()
		}
		must(t, c.FlushTimeout(testmesh.Patience))
	}
	c.expectEach(600)
}

func TestQoSAndTheTraceCarryOverToTheAnswerAndTheResult(t *testing.T) {
	t.Parallel()
	a := testmesh.StartWith(t, broker.Config{Name: "a", Groups: []string{"ops"}, Topics: []broker.Topic{{Subject: "in.>", Priority: new(8), Validity: time.Hour, Confidentiality: "ops"}}})
	b := testmesh.StartWith(t, broker.Config{Name: "b", Groups: []string{"ops"}, Peers: []string{a.LinkAddr()}})
	outsider := testmesh.Start(t, "outsider", b.LinkAddr())
	testmesh.AwaitRoutes(t, a, b, outsider)
	spans := tracetest.NewSpanRecorder()
	p := start(t, b.URL(), func(c *Config) {
		c.Subject, c.Out, c.Tracer = "in.{tank}", "out.{tank}.level", trace.NewTracerProvider(trace.WithSpanProcessor(spans)).Tracer("")
	})
	c := call(t, a.URL())
	results := c.listen("out.>")

	const traceID, parent = "5b8efff798038103d269b633813fc60c", "00f067aa0ba902b7"
	job := message("in.t1", order{Echo: true}, "id", "7", "batch", "b9", "period", "1h")
	job.Header.Set("traceparent", "00-"+traceID+"-"+parent+"-01")
	answer, err := c.RequestMsgWithContext(testmesh.Context(t), job)
	must(t, err)
	result := next(t, results)
	testmesh.Eventually(t, "the job's span", func() bool { return len(spans.Ended()) > 0 })
	span := spans.Ended()[0]
	context := fmt.Sprintf("00-%s-%s-01", traceID, span.SpanContext().SpanID())
	if span.Name() != "process in.t1" || span.Parent().SpanID().String() != parent || !strings.Contains(string(answer.Data), context) {
		t.Errorf("the span is %s under %v, and the worker saw %s", span.Name(), span.Parent().SpanID(), answer.Data)
	}
	for _, m := range []*nats.Msg{answer, result} {
		for name, want := range map[string]string{
			"ce-priority": "8", "ce-confidentiality": "ops", "ce-causationid": "7", "ce-batch": "b9", "ce-period": "", "ce-type": "answer",
			"traceparent": context, "ce-traceparent": context,
		} {
			if got := m.Header.Get(name); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		if left, _ := time.ParseDuration(m.Header.Get("ce-validity")); left <= 0 || left >= time.Hour {
			t.Errorf("the validity is %v", left)
		}
	}
	if got := result.Header.Get(api.HeaderSubject); got != "out.t1.level" {
		t.Errorf("the result is on %s", got)
	}
	if c.why(p.self.Name).Pool.Report == nil || call(t, outsider.URL()).why(p.self.Name).Pool.Report != nil {
		t.Error("the report must be shown within the jobs' group, and only there")
	}
}

func TestAPoolIsAStepBetweenTwoQueries(t *testing.T) {
	url := lone(t)
	c := call(t, url)
	query := func(name, from, where, to string) api.QueryText {
		return api.QueryText{Text: fmt.Sprintf(`{name: %s, operators: {in: {type: source, subject: %s}, f: {type: filter, in: in, where: '%s'}, out: {type: sink, in: f, subject: %s}}}`, name, from, where, to)}
	}
	_, err := api.Call[api.QuerySubmitReply](testmesh.Context(t), c.Conn, api.SubjectQuerySubmit, api.QuerySubmitRequest{Queries: []api.QueryText{
		query("before", "raw", `Say != "9"`, "jobs"), query("after", "scores", "value > 5", "alarms"),
	}})
	must(t, err)
	start(t, url, func(c *Config) { c.Out = "scores" })
	alarms := c.listen("alarms")
	for _, say := range []string{"9", "3", "7"} {
		must(t, c.PublishMsg(message("raw", order{Say: say})))
	}
	if m := next(t, alarms); string(m.Data) != "7" || m.Header.Get("ce-weirqueries") != "2" {
		t.Errorf("got %s with %v", m.Data, m.Header)
	}
}

func TestAGuaranteedJobIsAcknowledgedOnlyWhenItIsDone(t *testing.T) {
	t.Parallel()
	nodes := testmesh.Line(t, "a", "b")
	two := func(c *Config) { c.Need.Delivery, c.Pool.Workers, c.Grace = qos.AtLeastOnce, 2, 0 }
	p, c, g := start(t, nodes[1].URL(), two), call(t, nodes[0].URL()), newGate(t)
	c.store(order{Say: "0", Gate: g.dir})
	c.store(order{Say: "quick"})
	c.expect("quick")
	g.await(1)
	there := call(t, nodes[1].URL())
	testmesh.Eventually(t, "only the slow job to be kept", func() bool { return there.why("work-jobs").Durable.Backlog == 1 })

	p.conn.NATS.Close()
	<-p.ended
	testmesh.Eventually(t, "the pool to be away", func() bool { return there.why("work-jobs").Pool.State == api.DurableAway })
	c.store(order{Say: "1"})
	g.open()
	p = start(t, nodes[1].URL(), durable)
	c.expectEach(2)
	if r := p.finish(); p.self.Name != "work-jobs" || r.Done != 2 {
		t.Errorf("the pool %s reports %+v", p.self.Name, r)
	}
}

func TestTheJobsOfADurablePoolThatHasLeftGoToAnother(t *testing.T) {
	t.Parallel()
	nodes := testmesh.Line(t, "a", "b", "c")
	start(t, nodes[1].URL(), durable).finish()
	c := call(t, nodes[0].URL())
	for i := range 5 {
		c.store(order{Say: strconv.Itoa(i)})
	}
	start(t, nodes[2].URL(), durable)
	c.expectEach(5)
}

func TestAResultWaitsOutALostConnectionBeforeItsJobIsAcknowledged(t *testing.T) {
	url := lone(t)
	front := testmesh.Proxy(t, url, netem.Shape{})
	p := start(t, "nats://"+front.Addr(), func(c *Config) { c.Need.Delivery, c.Out = qos.AtLeastOnce, "results" })
	c, g := call(t, url), newGate(t)
	results := c.listen("results")
	c.store(order{Say: "ok", Gate: g.dir})
	g.await(1)
	front.SetTarget("127.0.0.1:0")
	must(t, p.conn.NATS.ForceReconnect())
	g.open()
	p.awaitWarning("waits to be published")
	front.SetTarget(testmesh.Address(url))
	if m := next(t, results); string(m.Data) != "ok" || m.Header.Get("ce-delivery") != "at-least-once" {
		t.Errorf("the result is %s with %v", m.Data, m.Header)
	}
	p.await("the pool to be ready again", func() bool { return p.readies > 1 })
	testmesh.Eventually(t, "the acknowledgement", func() bool { return c.why("work-jobs").Durable.Backlog == 0 })
	if r := p.finish(); r.Done != 1 {
		t.Errorf("the report is %+v", r)
	}
}

func TestTheStrategyPriorityGoesByTheEventsOwn(t *testing.T) {
	url := lone(t)
	p, c, g := start(t, url, func(c *Config) { c.Pool.Strategy = pool.ByPriority }), call(t, url), newGate(t)
	c.send(order{Say: "first", Gate: g.dir})
	for _, priority := range []string{"1", "9", "4"} {
		c.send(order{Say: priority}, "priority", priority)
	}
	p.awaitTaken(4)
	g.open()
	c.expect("first", "9", "4", "1")
}

func TestALaneServesItsTypeWhileTheOthersAreBusy(t *testing.T) {
	url := lone(t)
	start(t, url, func(c *Config) {
		c.Pool.Workers, c.Pool.Strategy, c.Pool.Lanes = 2, pool.Lanes, []pool.Lane{{Type: "short", Workers: 1}, {Type: "jobs", Workers: 1}}
	})
	c, g := call(t, url), newGate(t)
	c.send(order{Gate: g.dir})
	c.send(order{Gate: g.dir})
	c.send(order{Say: "short"}, "type", "short")
	c.expect("short")
	c.send(order{}, "type", "unheard-of")
	c.expectRefusal(api.CodeUnsupported, "no lane for the job's type")
}

func TestAPoolWorksWithinItsUsersRights(t *testing.T) {
	t.Parallel()
	hash := func(token string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(token))) }
	url := testmesh.StartWith(t, broker.Config{Name: "n", Store: t.TempDir(), Users: []broker.User{
		{Name: "pool", TokenHash: hash("p"), Subscribe: broker.Subjects{Allow: []string{"jobs"}}},
		{Name: "caller", TokenHash: hash("c"), Publish: broker.Subjects{Allow: []string{"jobs"}}},
	}}).URL()
	login := nats.Token("p")
	if p := start(t, url, func(c *Config) { c.Out = "results" }, login); p.err == nil || !strings.Contains(p.err.Error(), "--out") {
		t.Errorf("a pool that may not publish its results ends with %v", p.err)
	}
	start(t, url, nil, login)
	c := call(t, url, nats.Token("c"))
	c.send(order{Say: "ok"})
	c.expect("ok")
	if list, err := api.Call[api.PoolList](testmesh.Context(t), c.Conn, api.SubjectPools, nil); err != nil || len(list.Pools) > 0 {
		t.Errorf("a user who may not read the jobs sees %+v, %v", list, err)
	}
	_, err := api.Call[api.OK](testmesh.Context(t), c.Conn, api.SubjectLoad, api.LoadRequest{Deliver: c.answers.Subject, Workers: 1})
	if err == nil {
		t.Error("a load is taken for an inbox that is no pool")
	}
}
