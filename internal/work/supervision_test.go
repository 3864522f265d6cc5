//go:build linux

package work

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func lone(t *testing.T) string {
	t.Parallel()
	return testmesh.Start(t, "lone").URL()
}

func shell(script string) func(*Config) {
	return func(c *Config) { c.Worker.Command = []string{"sh", "-c", script} }
}

func TestEveryJobIsAnsweredOnceThoughAWorkerIsKilledMidJob(t *testing.T) {
	url := lone(t)
	p, c, g := start(t, url, func(c *Config) { c.Pool.Workers = 3 }), call(t, url), newGate(t)
	for i := range 40 {
		c.send(order{Say: strconv.Itoa(i), Gate: g.dir})
	}
	must(t, syscall.Kill(g.await(3)[0], syscall.SIGKILL))
	g.await(4)
	g.open()
	c.expectEach(40)
	if r := p.finish(); r.Done != 40 || r.Retries != 1 || r.Restarts != 1 {
		t.Errorf("the report is %+v", r)
	}
	must(t, c.Publish(c.answers.Subject, []byte("no more")))
	c.expect("no more")
}

func TestAJobThatKeepsKillingWorkersIsADeadLetter(t *testing.T) {
	url := lone(t)
	_, c := start(t, url, nil), call(t, url)
	dead := c.listen(DeadPrefix + ">")
	c.send(order{Crash: true}, "id", "7", "validity", "1h")
	c.send(order{Say: "next"})
	c.expectRefusal(api.CodeFailed, "after attempt 3: the worker exited with status 3")
	c.expect("next")
	if m := next(t, dead); string(m.Data) != `{"Crash":true}` || m.Header.Get("ce-id") != "7" || m.Header.Get("ce-deadsubject") != "jobs" ||
		!strings.Contains(m.Header.Get("ce-deadreason"), "status%203") || m.Header.Get("ce-validity") != "" {
		t.Errorf("the dead letter is %s with %v", m.Data, m.Header)
	}
}

func TestTheCallerHearsWhatIsWrongWithTheWorker(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"printed garbage: an answer is UTF-8": shell(`read l; printf '\377secret\n'; exec cat`),
		"an answer must be JSON":              func(c *Config) { c.Worker.JSON = true },
		"send its logs to stderr":             shell(`printf "loading\nloaded\n"; exec sleep 600`),
		"exited with status 127":              shell("exec /no/such/program"),
		"never read its job in 50ms": func(c *Config) {
			c.Worker.Command, c.Pool.Timeout = []string{"sleep", "600"}, 50*time.Millisecond
		},
	} {
		t.Run(want, func(t *testing.T) {
			url := lone(t)
			_, c := start(t, url, change), call(t, url)
			c.send(order{Say: "secret"})
			m := c.next()
			if refusal := api.Refusal(m.Data); refusal == nil || strings.Contains(refusal.Message, "secret") || !strings.Contains(refusal.Message, want) {
				t.Errorf("the caller got %s", m.Data)
			}
		})
	}
}

func TestAWorkerThatOverrunsIsKilled(t *testing.T) {
	url := lone(t)
	start(t, url, func(c *Config) { c.Pool.Timeout, c.Pool.Attempts = 100*time.Millisecond, 1 })
	c := call(t, url)
	c.send(order{Sleep: time.Hour})
	c.expectRefusal(api.CodeFailed, "its job in 100ms") // on a slow machine it has not even read it
}

func TestACommandThatGoesMissingIsReportedAndUsedOnceItIsBack(t *testing.T) {
	url, link := lone(t), filepath.Join(t.TempDir(), "worker")
	must(t, os.Symlink(workerCommand(t)[0], link))
	p, c := start(t, url, func(c *Config) { c.Worker.Command[0] = link }), call(t, url)
	must(t, os.Remove(link))
	c.send(order{Crash: true})
	c.next()
	c.send(order{Say: "ok"})
	if got := string(c.next().Data); !strings.Contains(got, "could not be started") || !strings.Contains(got, "no such file") {
		t.Errorf("the caller got %s", got)
	}
	must(t, os.Symlink(workerCommand(t)[0], link))
	testmesh.Eventually(t, "an answer", func() bool {
		c.send(order{Say: "ok"})
		return string(c.next().Data) == "ok"
	})
	p.await("the problem to be over", func() bool { return p.last.Problem == "" })
}

func TestAFullQueueIsAnErrorForTheCaller(t *testing.T) {
	url := lone(t)
	_, c, g := start(t, url, func(c *Config) { c.Pool.QueueJobs = 1 }), call(t, url), newGate(t)
	for _, say := range []string{"first", "second", "third"} {
		c.send(order{Say: say, Gate: g.dir})
	}
	c.expectRefusal(api.CodeLimit, "has a full queue")
	g.open()
	c.expect("first", "second")
}

func TestAJobPastItsValidityIsNotStarted(t *testing.T) {
	url := lone(t)
	p, c, g := start(t, url, nil), call(t, url), newGate(t)
	c.send(order{Say: "first", Gate: g.dir})
	// On a slow machine a job may expire before it gets to the pool.
	testmesh.Eventually(t, "a job to expire in the pool", func() bool {
		c.send(order{Say: "stale"}, "validity", "100ms")
		waiting, _, _ := c.answers.Pending()
		return waiting > 0
	})
	c.expectRefusal(api.CodeExpired, "could not start the job within its validity")
	p.await("the drop to be counted", func() bool { return p.last.Dropped["expired"] > 0 })
}

func TestAnIdleWorkerIsReplacedIfItDiesFreezesOrFailsItsCheck(t *testing.T) {
	url := lone(t)
	p, c, g := start(t, url, nil), call(t, url), newGate(t)
	g.open()
	var seen []int
	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		c.send(order{Say: "ok", Gate: g.dir})
		c.expect("ok")
		pid := slices.DeleteFunc(g.await(i+1), func(pid int) bool { return slices.Contains(seen, pid) })[0]
		seen = append(seen, pid)
		must(t, syscall.Kill(pid, signal))
		p.await("a restart", func() bool { return p.last.Restarts == uint64(i+1) })
	}
	p.awaitWarning("was stopped by a signal")

	p = start(t, url, func(c *Config) {
		shell(`read check; echo; exec sleep 600`)(c)
		c.Pool.CheckEvery, c.Pool.Timeout = time.Millisecond, 50*time.Millisecond
	})
	p.awaitWarning("never read its check in 50ms")
}

func TestAnEventNeverReachesAShell(t *testing.T) {
	url, proof := lone(t), filepath.Join(t.TempDir(), "proof")
	text := "$(touch " + proof + ") `touch " + proof + "`; touch " + proof + " '\"\ntouch " + proof
	start(t, url, shell(`while read -r line; do printf '%s %s\n' "$# $(env | grep -c proof)" "$line"; done`))
	c := call(t, url)
	m := message("jobs", order{}, "type", "$(touch%20"+proof+")")
	m.Data = []byte(text)
	answer, err := c.RequestMsgWithContext(testmesh.Context(t), m)
	must(t, err)
	if _, err := os.Stat(proof); err == nil || !strings.HasPrefix(string(answer.Data), "0 0 {") || !strings.Contains(string(answer.Data), strconv.Quote(text)) {
		t.Errorf("the worker saw %s", answer.Data)
	}
}

func TestStoppingFinishesTheJobsInHand(t *testing.T) {
	url := lone(t)
	p, c, g := start(t, url, func(c *Config) { c.Pool.Workers = 2 }), call(t, url), newGate(t)
	for i := range 6 {
		c.send(order{Say: strconv.Itoa(i), Gate: g.dir})
	}
	p.awaitTaken(6)
	pids := g.await(2)
	p.stop()
	testmesh.Eventually(t, "the pool to leave", func() bool {
		list, err := ListPools(t.Context(), p.conn)
		return err == nil && len(list.Pools) == 0
	})
	g.open()
	c.expectEach(6)
	if p.finish(); slices.ContainsFunc(pids, alive) {
		t.Error("a worker is left")
	}
}

func TestAfterTheGraceCallersAreToldAndStubbornWorkersKilled(t *testing.T) {
	url, g := lone(t), newGate(t)
	p := start(t, url, func(c *Config) {
		shell(`trap '' TERM; : >'` + g.dir + `'/$$; exec sleep 600`)(c)
		c.Grace = 0
	})
	c, pid := call(t, url), g.await(1)[0]
	c.send(order{})
	p.awaitTaken(1)
	p.stop()
	c.expectRefusal(api.CodeUnavailable, "stopped before the job was done")
	if <-p.ended; p.err == nil || alive(pid) {
		t.Errorf("the pool ended with %v, and its worker is alive: %v", p.err, alive(pid))
	}
}
