package engine

import (
	"fmt"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wire"
)

// The kinds of record, by the first letter of their keys.
const (
	queryKind    = "q"
	instanceKind = "i"
	planKind     = "p"
	taskKind     = "t"
	spareKind    = "s"
)

func queryKey(name string) string { return queryKind + name }
func taskKey(id uint64) string    { return taskKind + strconv.FormatUint(id, 36) }

func (k instanceKey) recordOf(key string, r *wire.QueryRecord) Record {
	r.Home, r.Query, r.Binding = k.home, k.query, string(k.binding)
	return Record{key, wire.Bytes(r)}
}

func (e *Engine) queryRecord(q *query) Record {
	return instanceKey{query: q.name}.recordOf(queryKey(q.name), &wire.QueryRecord{
		Text: q.text, Held: q.held, Sightings: q.partial, User: q.user, Ended: q.ended, SinceUs: e.since(q.sinceAt),
	})
}

func (in *instance) record() Record {
	return in.recordOf(instanceKind+in.String(), &wire.QueryRecord{Epoch: in.epoch, Plan: in.standing.read(), Owing: in.owing})
}

func (e *Engine) planRecord(h *hosted) Record {
	r := &wire.QueryRecord{Epoch: h.epoch, Plan: h.standing.read(), HomeGroups: h.homeGroups, HomeSeen: h.homeSeen}
	if h.oversight != nil && r.Plan.GetAgeUs() > 0 {
		r.SinceUs = e.since(h.bornAt)
	}
	return h.recordOf(planKind+h.String(), r)
}

func (h *hosted) spareRecord(s *wire.TaskState) Record {
	return h.recordOf(spareKind+h.String()+" "+strconv.FormatUint(s.Id, 36), &wire.QueryRecord{State: s})
}

func taskRecord(s *wire.TaskState) Record {
	return Record{taskKey(s.Id), wire.Bytes(&wire.QueryRecord{State: s})}
}

// load takes up the records. One of a kind that it does not know is left alone.
func (e *Engine) load(saved []Record) error {
	kinds, states := map[string][]*wire.QueryRecord{}, map[uint64]*wire.TaskState{}
	for _, record := range saved {
		r := new(wire.QueryRecord)
		if err := r.UnmarshalVT(record.Value); err != nil || record.Key == "" {
			return fmt.Errorf("the record %.80q of the node's queries cannot be read: %w", record.Key, err)
		}
		if kinds[record.Key[:1]] = append(kinds[record.Key[:1]], r); record.Key[:1] == taskKind && r.State != nil {
			states[r.State.Id] = r.State
		}
	}
	key := func(r *wire.QueryRecord) instanceKey { return instanceKey{r.Home, r.Query, stream.Binding(r.Binding)} }
	for _, r := range kinds[queryKind] {
		if err := e.loadQuery(r); err != nil {
			return err
		}
	}
	for _, r := range kinds[instanceKind] {
		e.loadInstance(key(r), r)
	}
	var all []*hosted
	for _, r := range kinds[planKind] {
		q, steps, err := e.stepsOf(key(r), r.Plan)
		if err != nil {
			e.config.Log.Error("a query's operators cannot be started again", "query", r.Query, "error", err)
			continue
		}
		h := e.hostedOf(key(r))
		h.clearance = clearance{r.HomeGroups, r.HomeSeen}
		if r.SinceUs != 0 {
			e.oversee(h).bornAt = e.moment(r.SinceUs)
		}
		e.apply(h, r.Epoch, r.Plan, q, steps, states)
		all = append(all, h)
	}
	for _, r := range kinds[spareKind] {
		if h := e.plans[key(r)]; h != nil && r.State != nil {
			e.keepSpare(h, &spare{TaskState: r.State, unsafe: h.checkpoints != nil})
		}
	}
	e.loading = false
	for _, h := range all {
		if h.checkpoints != nil {
			e.checkpointBy(h, e.now)
		}
	}
	e.dropOrphans(states)
	return nil
}

func (e *Engine) loadQuery(r *wire.QueryRecord) error {
	parsed, err := e.parsings.parse(r.Query, r.Text)
	if err != nil {
		return fmt.Errorf("the saved query %.80q cannot be read; run the release that took it, and stop it: %w", r.Query, err)
	}
	q := e.addQuery(parsed, r.Text)
	q.held, q.partial, q.user, q.ended = r.Held, r.Sightings, r.User, r.Ended
	if r.SinceUs != 0 {
		q.sinceAt = e.moment(r.SinceUs)
	}
	if e.watchLife(q); q.ended != "" {
		e.endInstances(q, nil)
	}
	return e.announce(q)
}

// loadInstance sends its plan again, which costs a host that has it nothing. One whose query is gone is ended.
func (e *Engine) loadInstance(key instanceKey, r *wire.QueryRecord) {
	in, q := e.newInstance(key), e.queries[key.query]
	if q != nil && q.ended != "" {
		q = nil
	} else if q != nil {
		if in = q.instances[key.binding]; in == nil {
			in = e.addInstance(q, key.binding)
		}
	}
	in.standing, in.epoch, in.owing, in.groups = packedPlan{whole: r.Plan}, r.Epoch, r.Owing, r.Plan.GetGroups()
	in.lastEpoch = max(in.lastEpoch, r.Epoch+epochsAfterRestart)
	in.publishers = publishersIn(r.Plan.GetPublishers())
	if q == nil {
		e.status.Instances++
		e.end(in, func(error) {})
		return
	}
	_, carried := e.termsOf(e.parsed(q), q.user)
	if e.commitPlan(in, r.Epoch, r.Plan, nil); r.Plan.GetText() != q.text || r.Plan.GetRestrictions() != carried || len(r.Plan.GetTasks()) == 0 {
		in.again = needed
	} else if len(in.watched) > 0 {
		in.again = optional
	}
}

// epochsAfterRestart passes any that were proposed and never saved, should the clock have gone back.
const epochsAfterRestart = 1 << 10

// dropOrphans deals with the checkpoints and taps that have no task.
func (e *Engine) dropOrphans(states map[uint64]*wire.TaskState) {
	for _, id := range sortedKeys(states) {
		if e.tasks[id] == nil {
			e.env.Save([]Record{{Key: taskKey(id)}}, nil)
		}
	}
	for _, tap := range e.env.OpenTaps() {
		if e.tapped[tap] == nil {
			e.orphanTaps[tap] = true
		}
	}
	e.reclaimTaps(e.now+keepOrphans, firstSighting)
}

// keepOrphans is how long a tap that waited for a plan at a restart waits for its query's watch.
const keepOrphans = 24 * time.Hour

// reclaimTaps tells the homes again of the publishers whose events are in such taps.
func (e *Engine) reclaimTaps(until, pause time.Duration) {
	for _, tap := range sortedKeys(e.orphanTaps) {
		if first, _ := e.env.ReadTap(tap, 0); e.tapped[tap] != nil {
			delete(e.orphanTaps, tap)
		} else if e.now >= until {
			delete(e.orphanTaps, tap)
			e.env.CloseTap(tap)
		} else if first != nil {
			e.notice(first.Subject, first.Group, true)
		}
	}
	if len(e.orphanTaps) > 0 {
		e.later(pause, func() { e.reclaimTaps(until, min(2*pause, lastSighting)) })
	}
}
