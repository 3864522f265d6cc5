package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/repository"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/operators"
)

// maxParsing bounds the submissions that are read at once.
const maxParsing = 16

func (c *core) startQueries(s *saves, saved []engine.Record, profile engine.Profile) error {
	c.enter()
	defer c.leave()
	c.saves = s
	config := engine.Config{Profile: profile, Machine: machineOf(time.Now()), Capacity: c.limits.Operators, BufferBytes: c.limits.QueryBytes}
	config.Modules, config.Parcel = c.modules, c.modules.repository.Receive
	if c.telemetry.Tracing() {
		config.Span = c.operatorSpan
	}
	return c.mesh.StartQueries(c.now, config, (*outlet)(c), saved)
}

// login is empty on a node with no users.
func (r *room) login() string {
	if r.user == nil {
		return ""
	}
	return r.user.Name
}

// mayQuery needs the right to read all that a query could, since it may pass anything on, and to publish wherever it could.
func (r *room) mayQuery(reads, writes []string) error {
	if r.user == nil {
		return nil
	}
	if i := slices.IndexFunc(reads, func(pattern string) bool { return !r.mayReadAll(pattern) }); i >= 0 {
		return r.cannotSubscribe(reads[i])
	}
	if i := slices.IndexFunc(writes, func(pattern string) bool { return !access.Subjects(r.user.Publish).HasAll(pattern) }); i >= 0 {
		return access.CannotPublish(r.user.Name, writes[i])
	}
	return nil
}

// serveQuerySubmit reads the queries outside the turn, which alarms would wait for.
func (c *core) serveQuerySubmit(r api.QuerySubmitRequest, from asker) error {
	switch {
	case len(r.Queries) == 0:
		return fmt.Errorf("%w: the request has none; give queries, each with its text", operators.ErrInvalid)
	case c.parsing >= maxParsing:
		return mesh.ErrBusy
	case c.draining:
		return errDraining
	}
	c.parsing++
	c.running.Go(func() {
		queries, err := from.readQueries(r.Queries, c.modules.repository.Types())
		c.enter()
		defer c.leave()
		if c.parsing--; err != nil {
			c.fail(from, err)
			return
		}
		c.mesh.WithQueries(c.now, func(e *engine.Engine) {
			e.Submit(c.now, from.login(), queries, answerer[api.QuerySubmitReply](c, from))
		})
	})
	return nil
}

func (r *room) readQueries(texts []api.QueryText, types []repository.Type) (all []*operators.Query, err error) {
	for _, t := range texts {
		queries, err := parseWithTypes(t, types)
		if err != nil {
			return nil, err
		}
		for _, q := range queries {
			reads, writes := engine.Subjects(q)
			for _, name := range writes {
				if err := checkSink(name); err != nil {
					return nil, err
				}
			}
			if err := r.mayQuery(reads, writes); err != nil {
				return nil, err
			}
		}
		all = append(all, queries...)
	}
	return all, nil
}

func (c *core) serveQueryList(from asker) {
	c.mesh.WithQueries(c.now, func(e *engine.Engine) {
		e.List(c.now, func(list api.QueryList, err error) {
			list.Queries = slices.DeleteFunc(list.Queries, func(q api.QuerySummary) bool { return from.mayQuery(q.Reads, q.Writes) != nil })
			answerer[api.QueryList](c, from)(list, err)
		})
	})
}

// withOwnQuery acts on a query only if the user could have submitted it.
func (c *core) withOwnQuery(name string, from asker, act func(*engine.Engine)) {
	c.mesh.WithQueries(c.now, func(e *engine.Engine) {
		if from.user == nil {
			act(e)
			return
		}
		e.Show(c.now, api.QueryRequest{Name: name}, func(q api.Query, err error) {
			if err == nil && from.mayQuery(q.Reads, q.Writes) != nil {
				err = fmt.Errorf("%w: the query %q reads or writes subjects that the user %q may not; log in as another", access.ErrForbidden, name, from.user.Name)
			}
			if err != nil {
				c.fail(from, err)
			} else {
				act(e)
			}
		})
	})
}

func (c *core) serveQueryShow(r api.QueryRequest, from asker) error {
	c.withOwnQuery(r.Name, from, func(e *engine.Engine) { e.Show(c.now, r, answerer[api.Query](c, from)) })
	return nil
}

func (c *core) serveQueryStop(r api.QueryRequest, from asker) error {
	c.withOwnQuery(r.Name, from, func(e *engine.Engine) { e.Stop(c.now, r, answerer[api.QuerySummary](c, from)) })
	return nil
}

func (c *core) serveQuerySet(r api.QuerySetRequest, from asker) error {
	c.withOwnQuery(r.Name, from, func(e *engine.Engine) { e.Set(c.now, r, answerer[api.QuerySummary](c, from)) })
	return nil
}

func (c *core) serveQueryMove(r api.QueryMoveRequest, from asker) error {
	c.withOwnQuery(r.Name, from, func(e *engine.Engine) { e.Move(c.now, r, answerer[api.QuerySummary](c, from)) })
	return nil
}
