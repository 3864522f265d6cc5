package broker

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/api"
)

// maxRefusals subjects and sources are remembered, whose list fits a reply even if each is long.
const maxRefusals = 256

// refusals holds why a user's events that had no reply subject were refused.
// Reading it changes nothing, so one client cannot hide a refusal from another.
type refusals struct {
	count  uint64
	latest map[refusalKey]refusal
	// forgotten is the highest number that has been dropped for room.
	forgotten uint64
}

type refusalKey struct{ subject, source string }

type refusal struct {
	number uint64
	err    error
}

func (r *refusals) note(subject string, source []byte, err error) {
	if r.latest == nil {
		r.latest = map[refusalKey]refusal{}
	}
	r.count++
	r.latest[refusalKey{strings.Clone(subject), string(source[:min(len(source), api.MaxRefusedSource)])}] = refusal{r.count, err}
	if len(r.latest) > maxRefusals {
		byAge := slices.SortedFunc(maps.Values(r.latest), func(a, b refusal) int { return cmp.Compare(a.number, b.number) })
		r.forgotten = byAge[maxRefusals/2].number
		maps.DeleteFunc(r.latest, func(_ refusalKey, old refusal) bool { return old.number <= r.forgotten })
	}
}

func (c *core) serveRefusals(request api.RefusalsRequest, from asker) error {
	reply := api.RefusalsReply{Refusals: []api.Refused{}, Incomplete: request.After < from.refusals.forgotten}
	for key, r := range from.refusals.latest {
		if r.number > request.After {
			reply.Refusals = append(reply.Refusals, api.Refused{
				Number: r.number, Subject: key.subject, Source: key.source, Reason: r.err.Error(), Code: codeOf(r.err),
			})
		}
	}
	slices.SortFunc(reply.Refusals, func(a, b api.Refused) int { return cmp.Compare(a.Number, b.Number) })
	answer(c, from, reply)
	return nil
}
