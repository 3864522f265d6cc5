package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/wire"
)

// maxDescribed bounds the plans that Hosted reads, while the node's events wait.
const maxDescribed = 128

// Hosted lists the operators that run here, by query, as far as a node may ask about them.
// It lists none if there are too many.
func (e *Engine) Hosted(asker string) (queries []api.HostedQuery) {
	if len(e.plans) > maxDescribed {
		return nil
	}
	byName := func(a, b *hosted) int { return cmp.Or(cmp.Compare(a.query, b.query), cmp.Compare(a.home, b.home)) }
	var last *hosted
	for _, h := range slices.SortedFunc(maps.Values(e.plans), byName) {
		plan := h.standing.read()
		ids := e.operatorsHere(plan)
		if len(ids) == 0 || slices.ContainsFunc(plan.Groups, func(within string) bool { return !e.env.Reads(asker, within) }) {
			continue
		}
		if last == nil || byName(last, h) != 0 {
			parsed, err := e.parsings.parse(h.query, plan.Text)
			if err != nil {
				continue
			}
			reads, writes := Subjects(parsed)
			queries, last = append(queries, api.HostedQuery{Name: h.query, Reads: reads, Writes: writes}), h
		}
		q := &queries[len(queries)-1]
		q.Operators = slices.Compact(slices.Sorted(slices.Values(append(q.Operators, ids...))))
	}
	return queries
}

func (e *Engine) operatorsHere(plan *wire.Plan) (ids []string) {
	for _, t := range plan.GetTasks() {
		if t.Node == e.config.Name && !strings.HasSuffix(t.Key, "#guard") {
			ids = append(ids, t.Key[:strings.IndexAny(t.Key+"@", "@#/")]) // a copy's key has a tag after the id
		}
	}
	return ids
}
