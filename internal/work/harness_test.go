//go:build linux

package work

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/pool"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/internal/work/child"
)

// workerArgument makes the test binary a worker.
const workerArgument = "be-a-worker"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == workerArgument {
		beAWorker()
		return
	}
	testproc.Main(m)
}

// order is the data of a job for the test's worker.
type order struct {
	// Say is the answer. With Echo it is the job's own line.
	Say  string `json:",omitempty"`
	Echo bool   `json:",omitempty"`
	// Gate names a directory. The worker leaves its pid there, and waits while it holds the file closed.
	Gate  string        `json:",omitempty"`
	Sleep time.Duration `json:",omitempty"`
	Crash bool          `json:",omitempty"`
}

func (o order) json() []byte {
	text, _ := json.Marshal(o)
	return text
}

func beAWorker() {
	for in := bufio.NewReader(os.Stdin); ; {
		line, err := in.ReadBytes('\n')
		var job struct{ Data order }
		if err != nil || json.Unmarshal(line, &job) != nil || job.Data.Crash {
			os.Exit(3)
		}
		if dir := job.Data.Gate; dir != "" {
			_ = os.WriteFile(filepath.Join(dir, strconv.Itoa(os.Getpid())), nil, 0o600) // the test misses it
			for _, err := os.Stat(dir + "/closed"); err == nil; _, err = os.Stat(dir + "/closed") {
				time.Sleep(2 * time.Millisecond)
			}
		}
		if time.Sleep(job.Data.Sleep); job.Data.Echo {
			job.Data.Say = strings.TrimSpace(string(line))
		}
		fmt.Println(job.Data.Say)
	}
}

func workerCommand(t testing.TB) []string {
	self, err := os.Executable()
	must(t, err)
	return []string{self, workerArgument}
}

var must = testproc.Must

// gate holds workers in the middle of their jobs.
type gate struct {
	t   *testing.T
	dir string
}

// newGate opens when the test ends. A worker may be coming just then, which t.TempDir would take for a failure.
func newGate(t *testing.T) gate {
	dir, err := os.MkdirTemp("", "weir-gate")
	must(t, err)
	must(t, os.WriteFile(dir+"/closed", nil, 0o600))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return gate{t, dir}
}

// await returns the pids of the workers that have come, once there are so many.
func (g gate) await(workers int) (pids []int) {
	g.t.Helper()
	testmesh.Eventually(g.t, fmt.Sprint(workers, " workers at the gate"), func() bool {
		entries, _ := os.ReadDir(g.dir)
		pids = nil
		for _, e := range entries {
			if pid, err := strconv.Atoi(e.Name()); err == nil {
				pids = append(pids, pid)
			}
		}
		return len(pids) >= workers
	})
	return pids
}

func (g gate) open() { must(g.t, os.Remove(g.dir+"/closed")) }

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

// running is a pool in the test's process.
type running struct {
	t     *testing.T
	conn  *nodeconn.Conn
	stop  context.CancelFunc
	ended chan struct{}
	err   error

	mu       sync.Mutex
	self     api.Pool
	readies  int
	last     api.PoolReport
	warnings []string
}

func (r *running) Ready(self api.Pool, _ uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.self, r.readies = self, r.readies+1
}

func (r *running) Report(_ api.PoolStatus, report api.PoolReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = report
}

func (r *running) Verdict(v api.Verdict) { r.Warn(v.Reason) }

func (r *running) Warn(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warnings = append(r.warnings, text)
}

// await waits for something that holds of what the pool has said.
func (r *running) await(what string, holds func() bool) {
	r.t.Helper()
	testmesh.Eventually(r.t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return holds()
	})
}

func (r *running) awaitWarning(part string) {
	r.t.Helper()
	r.await("a warning with "+part, func() bool { return strings.Contains(strings.Join(r.warnings, "\n"), part) })
}

func (r *running) awaitTaken(jobs uint64) {
	r.t.Helper()
	r.await(fmt.Sprint(jobs, " jobs to be taken"), func() bool { return r.last.Taken >= jobs })
}

// finish is SIGTERM, and returns the last report.
func (r *running) finish() api.PoolReport {
	r.t.Helper()
	r.stop()
	<-r.ended
	must(r.t, r.err)
	return r.last
}

// start runs a pool of one test worker on the subject jobs, unless change says otherwise.
func start(t *testing.T, url string, change func(*Config), options ...nats.Option) *running {
	t.Helper()
	config := Config{
		Subject: "jobs", AnswerType: "answer", Grace: testmesh.Patience, TargetWait: time.Second, ReportEvery: 5 * time.Millisecond,
		Worker: child.Spec{Command: workerCommand(t), Env: os.Environ()},
		Pool: pool.Config{
			Workers: 1, Strategy: pool.IdleFirst, Ageing: time.Hour, QueueJobs: 1 << 20, QueueBytes: 1 << 26,
			Timeout: time.Hour, StartTimeout: time.Hour, Attempts: 3,
		},
	}
	if change != nil {
		change(&config)
	}
	must(t, config.Check())
	conn, err := nodeconn.Dial(url, append(options, nats.Timeout(testmesh.Patience))...)
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	r := &running{t: t, conn: conn, stop: stop, ended: make(chan struct{})}
	go func() {
		defer close(r.ended)
		err := Run(ctx, conn, config, r)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = err
	}()
	t.Cleanup(func() {
		stop()
		<-r.ended
		if conn.NATS.Close(); t.Failed() {
			t.Logf("the pool ended with %v, and warned:\n%s", r.err, strings.Join(r.warnings, "\n"))
		}
	})
	r.await("the pool to be ready", func() bool { return r.readies > 0 || r.err != nil })
	return r
}

// caller is a plain NATS client, with one inbox for all its answers.
type caller struct {
	*nats.Conn
	t       *testing.T
	answers *nats.Subscription
}

func call(t *testing.T, url string, options ...nats.Option) caller {
	nc, err := nats.Connect(url, append(options, nats.Timeout(testmesh.Patience))...)
	must(t, err)
	t.Cleanup(nc.Close)
	answers, err := nc.SubscribeSync(nc.NewInbox())
	must(t, err)
	return caller{nc, t, answers}
}

// message takes attributes as names and values in turn.
func message(subject string, o order, attributes ...string) *nats.Msg {
	m := &nats.Msg{Subject: subject, Data: o.json(), Header: nats.Header{}}
	for i := 0; i < len(attributes); i += 2 {
		m.Header.Set("ce-"+attributes[i], attributes[i+1])
	}
	return m
}

func (c caller) send(o order, attributes ...string) {
	c.t.Helper()
	m := message("jobs", o, attributes...)
	m.Reply = c.answers.Subject
	must(c.t, c.PublishMsg(m))
}

// store sends a guaranteed job whose answer comes to the caller's inbox.
func (c caller) store(o order) {
	c.t.Helper()
	stored, err := c.RequestMsgWithContext(testmesh.Context(c.t), message("jobs", o, "delivery", "at-least-once", "replyto", c.answers.Subject))
	if must(c.t, err); string(stored.Data) != `{"ok":true,"owed":1}` {
		c.t.Fatalf("the node answers %s", stored.Data)
	}
}

func (c caller) next() *nats.Msg { return next(c.t, c.answers) }

func next(t *testing.T, sub *nats.Subscription) *nats.Msg {
	t.Helper()
	m, err := sub.NextMsgWithContext(testmesh.Context(t))
	must(t, err)
	return m
}

// listen returns once the mesh knows the subscription.
func (c caller) listen(subject string) *nats.Subscription {
	c.t.Helper()
	sub, err := c.SubscribeSync(c.NewInbox())
	must(c.t, err)
	_, err = api.Call[api.SubReply](testmesh.Context(c.t), c.Conn, api.SubjectSub, api.SubRequest{Subject: subject, Deliver: sub.Subject})
	must(c.t, err)
	return sub
}

func (c caller) expect(bodies ...string) {
	c.t.Helper()
	for _, want := range bodies {
		if got := string(c.next().Data); got != want {
			c.t.Fatalf("got %q, want %q", got, want)
		}
	}
}

// expectEach wants the answers 0 to count-1, in any order.
func (c caller) expectEach(count int) {
	c.t.Helper()
	seen := map[int]bool{}
	for range count {
		body := string(c.next().Data)
		i, err := strconv.Atoi(body)
		if err != nil || seen[i] {
			c.t.Fatalf("got %q after %v", body, seen)
		}
		seen[i] = true
	}
}

func (c caller) expectRefusal(code api.Code, part string) {
	c.t.Helper()
	m := c.next()
	if refusal := api.Refusal(m.Data); refusal == nil || len(m.Header) > 0 || refusal.Code != code || !strings.Contains(refusal.Message, part) {
		c.t.Fatalf("got %s with %v, want the code %s and %q", m.Data, m.Header, code, part)
	}
}

func (c caller) why(name string) api.WhyReply {
	c.t.Helper()
	reply, err := api.Call[api.WhyReply](testmesh.Context(c.t), c.Conn, api.SubjectWhy, api.WhyRequest{Name: name})
	must(c.t, err)
	return reply
}
