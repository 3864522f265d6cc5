package broker

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/operators"
)

// draftFile names an editor's text in the parser's errors.
const draftFile = "draft"

func (r *room) managesQueries() bool { return r.user == nil || r.user.Queries }

func (c *core) serveConsoleMap(from asker) {
	view := c.mesh.Map(c.now)
	for i := range view.Nodes {
		view.Nodes[i].Queries = slices.DeleteFunc(view.Nodes[i].Queries, func(q api.HostedQuery) bool {
			return !from.managesQueries() || from.mayQuery(q.Reads, q.Writes) != nil
		})
	}
	answer(c, from, view)
}

// maySeeSubscription agrees with visibleWhy.
func (r *room) maySeeSubscription(pattern string, durable bool) bool {
	return r.maySubscribe(pattern) && (!durable || r.mayReadAll(pattern))
}

// serveConsoleCheck reads outside the turn, as a submission does.
func (c *core) serveConsoleCheck(r api.CheckRequest, from asker) error {
	switch {
	case !from.managesQueries():
		return fmt.Errorf("%w: the user %q may not manage queries, nor check them; log in as another", access.ErrForbidden, from.user.Name)
	case c.parsing >= maxParsing/2: // typing must leave room for submissions
		return mesh.ErrBusy
	}
	c.parsing++
	c.running.Go(func() {
		reply := checkDraft(r, func(text string) ([]*operators.Query, error) {
			return from.readQueries([]api.QueryText{{File: draftFile, Text: text}}, c.modules.repository.Types())
		})
		c.enter()
		defer c.leave()
		c.parsing--
		answer(c, from, reply)
	})
	return nil
}

func checkDraft(r api.CheckRequest, read func(text string) ([]*operators.Query, error)) (reply api.CheckReply) {
	queries, err := read(r.Text)
	if err != nil {
		return api.CheckReply{Fault: faultOf(err)}
	}
	for _, q := range queries {
		reply.Queries = append(reply.Queries, graphOf(q))
	}
	if r.Running != "" {
		running, err := read(r.Running)
		if reply.Restart = err != nil || len(running) != 1 || len(queries) != 1; !reply.Restart {
			reply.Changes, reply.Restart = changesBetween(running[0], queries[0])
		}
	}
	return reply
}

func faultOf(err error) *api.QueryFault {
	rest, located := strings.CutPrefix(err.Error(), draftFile+":")
	number, message, _ := strings.Cut(rest, ": ")
	if line, err := strconv.Atoi(number); located && err == nil {
		return &api.QueryFault{Line: line, Message: message}
	}
	return &api.QueryFault{Message: err.Error()}
}

func graphOf(q *operators.Query) api.QueryGraph {
	graph := api.QueryGraph{Name: q.Name}
	for _, o := range q.Operators {
		vertex := api.GraphVertex{ID: o.ID, Type: o.Type, In: o.In}
		for _, p := range o.Params {
			vertex.Params = append(vertex.Params, p.Name+": "+p.Value)
		}
		graph.Operators = append(graph.Operators, vertex)
	}
	return graph
}

// maxChanges bounds those that are tried, as each has the whole query checked.
const maxChanges = 64

// changesBetween tries the differences in parameters on the running query, to see whether they are all that differs.
func changesBetween(running, wanted *operators.Query) (changes []string, restart bool) {
	for _, o := range wanted.Operators {
		was := running.Operator(o.ID)
		if was == nil || was.Param("subject") != o.Param("subject") { // Set would allow a subject that its home refuses
			return nil, true
		}
		for _, p := range o.Params {
			if !slices.Contains(was.Params, p) {
				changes = append(changes, o.ID+"."+p.Name+"="+p.Value)
			}
		}
		for _, p := range was.Params {
			if !slices.ContainsFunc(o.Params, func(kept operators.Setting) bool { return kept.Name == p.Name }) {
				changes = append(changes, o.ID+"."+p.Name+"=")
			}
		}
	}
	if len(changes) > maxChanges {
		return nil, true
	}
	for _, change := range changes {
		var err error
		if running, err = running.Set(change); err != nil {
			return nil, true
		}
	}
	if !bytes.Equal(toJSON(running), toJSON(wanted)) {
		return nil, true
	}
	return changes, false
}
