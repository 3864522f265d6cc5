package broker

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/telemetry"
	"github.com/weir-mesh/weir/qos"
)

// maxKnownBytes bounds the subjects whose topic is remembered. Each counts for knownBytes beside its text.
const maxKnownBytes, knownBytes = 32 << 20, 64

// intake holds what the configuration says of clients' messages: their topics, and which to trace.
type intake struct {
	topics subject.Trie[*topic]
	// listed is what publishers are told of them.
	listed []api.Topic
	// caps is set if any has a max-priority.
	caps       bool
	known      map[string]knownSubject
	knownBytes int
	// latest is the last that was looked up, as events often come in runs.
	latest  knownSubject
	sampler telemetry.Sampler
	rand    *rand.Rand
	// wall is the time of day of the latest message, and wallAt its turn.
	wall   time.Time
	wallAt time.Duration
}

// knownSubject saves the work that is the same for every event on a subject.
type knownSubject struct {
	name  string
	topic *topic
	err   error
}

// topic is a Topic that is ready for use.
type topic struct {
	Topic
	offer        qos.Offer
	mostPriority int
	// quality is nil unless it is computed from the data.
	quality *filter.Program
}

var noTopic = newTopic(Topic{})

// newTopic takes a Topic that has been checked.
func newTopic(t Topic) *topic {
	out := &topic{Topic: t, mostPriority: qos.MaxPriority, offer: qos.Offer{
		Priority: qos.DefaultPriority, MaxLatency: t.MaxLatency, Validity: t.Validity, Supersede: t.Supersede,
		Delivery: t.Delivery, Confidentiality: t.Confidentiality, Paths: t.Paths, Period: t.Period, Bandwidth: t.Bandwidth,
	}}
	if t.Priority != nil {
		out.offer.Priority = *t.Priority
	}
	if t.MaxPriority != nil {
		out.mostPriority, out.offer.Priority = *t.MaxPriority, min(out.offer.Priority, *t.MaxPriority)
	}
	if t.Quality != "" && out.offer.Set("quality", t.Quality) != nil {
		out.quality, _ = filter.CompileNumber(t.Quality) // the check compiled it too
	}
	return out
}

func newIntake(topics []Topic, sampler telemetry.Sampler, random *rand.Rand) intake {
	in := intake{known: map[string]knownSubject{}, sampler: sampler, rand: random}
	for _, t := range topics {
		in.topics.Add(t.Subject, newTopic(t))
		in.listed = append(in.listed, api.Topic{Subject: t.Subject, Delivery: t.Delivery.String(), Confidentiality: t.Confidentiality})
		in.caps = in.caps || t.MaxPriority != nil
	}
	if !slices.ContainsFunc(topics, func(t Topic) bool { return t.Delivery > qos.AtMostOnce || t.Confidentiality != "" }) {
		in.listed = []api.Topic{}
	}
	return in
}

func (in *intake) lookUp(name []byte) knownSubject {
	if string(name) == in.latest.name && in.latest.topic != nil {
		return in.latest
	}
	if s, ok := in.known[string(name)]; ok {
		in.latest = s
		return s
	}
	s := knownSubject{name: string(name), topic: noTopic}
	if s.err = subject.CheckLiteral(s.name); s.err != nil || staysLocal(s.name) {
		return s // inboxes seldom come twice, and no topic is meant for them
	}
	if matches := in.topics.Match(s.name, nil); len(matches) > 0 {
		slices.SortFunc(matches, func(a, b *topic) int { return subject.CompareSpecificity(a.Subject, b.Subject) })
		s.topic = matches[0]
		// To give some of a confidential topic's subjects a priority must not lay them open.
		if i := slices.IndexFunc(matches, func(t *topic) bool { return t.Confidentiality != "" }); i > 0 {
			confined := *s.topic
			confined.Confidentiality, confined.offer.Confidentiality = matches[i].Confidentiality, matches[i].Confidentiality
			s.topic = &confined
		}
	}
	if in.knownBytes += knownBytes + len(name); in.knownBytes > maxKnownBytes {
		in.known, in.knownBytes = map[string]knownSubject{}, knownBytes+len(name)
	}
	in.known[s.name] = s
	return s
}

// sample returns nil for an event that is not traced.
func (in *intake) sample(traceparent []byte, topic *topic) *event.Trace {
	parent, sampled, hasParent := attrs.ParseTraceparent(traceparent)
	share := in.sampler.Share
	if topic.Trace != nil {
		share = *topic.Trace
	}
	if !hasParent || topic.Trace == nil && !in.sampler.ParentBased {
		sampled = share > 0 && in.rand.Float64() < share
	}
	if !sampled {
		return nil
	}
	trace := parent
	if !hasParent {
		binary.BigEndian.PutUint64(trace.TraceID[:8], in.rand.Uint64()|1)
		binary.BigEndian.PutUint64(trace.TraceID[8:], in.rand.Uint64())
	}
	return &trace
}
