// Package work runs a pool of workers for a node: it drives package pool with
// processes, a subscription and the clock.
package work

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/pool"
	"github.com/weir-mesh/weir/internal/work/child"
	"github.com/weir-mesh/weir/qos"
)

// postWait is how long the last answers may take to be published, once no job is left or the grace is over.
const postWait = 10 * time.Second

// ErrCommand is wrapped by the error of Run if the command cannot be started at all.
var ErrCommand = errors.New("the command")

// runner belongs to the goroutine of Run.
type runner struct {
	*Config
	conn     *nodeconn.Conn
	observer Observer
	warnings *throttle
	began    time.Time

	core   *pool.Pool
	tasks  map[uint64]*task
	lastID uint64
	crew   []member
	news   chan news
	post   *post

	self         api.Pool
	sub          *inbox.Subscription
	resubscribed chan struct{}
	stopIntake   context.CancelFunc
	told         telling
	// unannounced is set while the observer is owed a Ready.
	unannounced, leaving bool
}

// Run serves jobs until ctx ends, then finishes those in hand, and returns once no worker is left.
// The config must have passed its Check.
func Run(ctx context.Context, conn *nodeconn.Conn, config Config, observer Observer) error {
	r := &runner{
		Config: &config, conn: conn, observer: observer, warnings: newThrottle(observer.Warn), began: time.Now(),
		core: pool.New(config.Pool), tasks: map[uint64]*task{}, crew: make([]member, config.Pool.Workers),
		news: make(chan news, config.Pool.Workers), resubscribed: make(chan struct{}, 1), unannounced: true,
	}
	if err := r.open(ctx); err != nil {
		r.dismissCrew()
		if ctx.Err() != nil {
			return errors.New("interrupted before every node knew the pool")
		}
		return err
	}
	postCtx, stopPost := context.WithCancel(context.Background())
	defer stopPost()
	r.post = &post{Config: r.Config, conn: conn, poolName: r.self.Name + " on node " + r.self.Node, warn: r.warnings.add, ctx: postCtx, finished: make(chan *task, maxUnposted)}
	r.post.running.Go(r.post.run)
	// A node that takes nothing must not keep the pool from ending.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(r.Grace+postWait, stopPost) })()

	err := r.serve(ctx)
	defer time.AfterFunc(postWait, stopPost).Stop()
	r.core.Abort(r.now())
	r.act()
	r.post.close()
	err = errors.Join(err, r.sub.Close())
	r.dismissCrew()
	r.warnings.release(true)
	r.self.State = api.PoolEnded
	observer.Report(api.PoolStatus{Pool: r.self}, r.report())
	return err
}

func (r *runner) now() time.Duration { return time.Since(r.began) }

// open starts the workers first, so that they warm up while the mesh learns of the pool.
func (r *runner) open(ctx context.Context) error {
	if err := r.checkRights(ctx); err != nil {
		return err
	}
	for a, ok := r.core.Next(); ok; a, ok = r.core.Next() {
		if a.Verb != pool.Start {
			r.do(a)
		} else if err := r.startWorker(a.Worker); err != nil {
			return fmt.Errorf("%w %w; if it is a script, check its first line, or name its interpreter first", ErrCommand, err)
		}
	}
	return r.subscribe(ctx)
}

// checkRights finds out before the first job whether results would be refused.
func (r *runner) checkRights(ctx context.Context) error {
	session, err := r.conn.Session(ctx)
	if err != nil {
		return err
	}
	dead := r.DeadLetter
	if dead == "" && r.durable() {
		dead = DeadPrefix + r.Subject
	}
	for i, to := range []string{r.Out, dead} {
		if to == "" || strings.ContainsAny(to, "{*>") {
			continue
		}
		if err := session.Admit(&nats.Msg{Subject: to}); err != nil {
			return fmt.Errorf("%s: %w", [...]string{"--out", "--dead-letter"}[i], err)
		}
	}
	return nil
}

// serve returns once no job is left or will come, or the grace is over.
func (r *runner) serve(ctx context.Context) error {
	var intakeErr error
	intake, stopIntake := context.WithCancel(context.Background())
	defer stopIntake()
	r.stopIntake = stopIntake
	deliveries := r.intake(intake, &intakeErr)

	alarm, beats := time.NewTimer(0), time.NewTicker(beat)
	defer alarm.Stop()
	defer beats.Stop()
	var reports, grace <-chan time.Time
	if r.ReportEvery > 0 {
		reports = time.Tick(r.ReportEvery)
	}
	var failure error
	for stop := ctx.Done(); deliveries != nil || r.core.Jobs() > 0; {
		select {
		case d, ok := <-deliveries:
			if r.changed(); ok {
				r.take(d)
				break
			}
			if deliveries = nil; !r.leaving {
				failure, stop, grace, r.leaving = intakeErr, nil, time.After(r.Grace), true
			}
			r.core.Close(r.now())
		case n := <-r.news:
			r.changed()
			r.hear(n)
		case <-alarm.C:
			// An answer that is already here was in time.
			for len(r.news) > 0 {
				r.hear(<-r.news)
				r.act()
			}
			r.changed()
			r.core.Tick(r.now())
		case <-beats.C:
			r.onBeat()
		case <-reports:
			r.observer.Report(api.PoolStatus{Pool: r.self, WaitMS: r.core.Load(r.now()).WaitMS}, r.report())
		case <-r.resubscribed:
			r.unannounced = true
		case <-stop:
			stop, grace = nil, time.After(r.Grace)
			r.leave()
		case <-grace:
			if jobs := r.core.Jobs(); jobs > 0 {
				return errors.Join(failure, fmt.Errorf("jobs that were not done within the --grace of %v: %d", r.Grace, jobs))
			}
			return failure
		}
		r.act()
		alarm.Reset(r.inform() - r.now())
	}
	return failure
}

// intake yields the subscription's events. When it closes the channel it has set why.
func (r *runner) intake(ctx context.Context, why *error) <-chan inbox.Delivery {
	deliveries := make(chan inbox.Delivery)
	go func() {
		defer close(deliveries)
		for {
			d, err := r.sub.Next(ctx)
			if *why = err; err != nil {
				return
			}
			select {
			case deliveries <- d:
			case <-ctx.Done():
				return
			}
		}
	}()
	return deliveries
}

func (r *runner) changed() { r.told.loadStale, r.told.reportStale = true, true }

// inform tells the node and the observer what they are owed, and returns when to look again.
func (r *runner) inform() time.Duration {
	if r.unannounced && !r.leaving && !r.core.Starting() {
		r.unannounced = false
		r.tellLoad(true)
		_ = r.conn.NATS.FlushTimeout(leaveWait) // a lost connection leads here again
		r.observer.Ready(r.self, r.sub.Backlog())
	}
	if r.told.loadStale && r.now() < r.told.loadAt+loadGap {
		return min(r.core.Due(), r.told.loadAt+loadGap)
	}
	if r.told.loadStale {
		r.tellLoad(false)
	}
	return r.core.Due()
}

func (r *runner) take(d inbox.Delivery) {
	t := r.newTask(d)
	if delivery := t.attribute("delivery"); !r.durable() && delivery != "" && delivery != qos.AtMostOnce.String() {
		r.warnings.once("jobs come with a delivery guarantee, but this pool loses those that it holds if it is killed; add --delivery at-least-once")
	}
	r.tasks[t.job.ID] = t
	r.core.Offer(r.now(), &t.job)
}

// act does all that the core asks for. A process that could not be started counts as ended only then, after its job or check.
func (r *runner) act() {
	var stillborn []news
	for a, ok := r.core.Next(); ok; a, ok = r.core.Next() {
		if a.Verb != pool.Start {
			r.do(a)
		} else if err := r.startWorker(a.Worker); err != nil {
			stillborn = append(stillborn, news{a.Worker, child.News{Ended: err, Unread: true}})
		}
	}
	for _, n := range stillborn {
		r.hear(n)
		r.act()
	}
}

func (r *runner) do(a pool.Action) {
	switch m := &r.crew[a.Worker]; a.Verb {
	case pool.Hand:
		t := r.tasks[a.Job.ID]
		m.ask(t, t.line())
	case pool.Probe:
		m.ask(nil, r.checkLine())
	case pool.Kill:
		if m.process != nil {
			m.process.Kill(errTimeout)
		}
	case pool.Finish:
		t := r.tasks[a.Job.ID]
		delete(r.tasks, a.Job.ID)
		if t.outcome = a.Outcome; a.Outcome == pool.Done {
			m.task = nil
		}
		if len(t.answer) > 0 && t.replyTo == "" && r.Out == "" {
			r.warnings.once("the answer to a job with no reply subject goes nowhere; add --out SUBJECT to publish such answers")
		}
		r.post.finished <- t
	}
}
