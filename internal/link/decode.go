package link

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/sched"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// maxPartial is the most events that a sender's scheduler has in pieces at once.
const maxPartial = sched.MaxStarted * sched.Levels

// MaxPayloadBytes bounds an event on a link. It leaves room for what sealing adds.
const MaxPayloadBytes = api.MaxEventBytes + 256<<10

// decoder undoes the encoder, and puts pieces together. It trusts nothing.
type decoder struct {
	peer    string
	slots   slots
	partial map[uint32]*arrival
	in      unpacked
	events  *event.Pool
	// edited trades places with a slot's header when that changes.
	edited []byte
}

// arrival is an event whose body may not be whole yet.
type arrival struct {
	event.Copy
	size, headerInBody int
	// sent is when its first piece left the peer, on our clock.
	sent time.Duration
}

// decode returns a Copy without an Event unless the serialized DataEvent completes one. It keeps no part of that.
func (d *decoder) decode(now, sent time.Duration, serialized []byte) (event.Copy, error) {
	in := &d.in
	if err := in.read(serialized); err != nil {
		return event.Copy{}, fmt.Errorf("a DataEvent is malformed: %w", err)
	}
	if a := d.partial[in.PieceOf]; a != nil {
		return d.extend(now, a, in)
	}
	a := arrival{size: len(in.Body), headerInBody: int(in.HeaderInBody), sent: sent}
	if in.PieceOf != 0 {
		a.size = int(in.Size)
	}
	if a.size < 0 || a.size > MaxPayloadBytes || a.headerInBody < 0 || a.headerInBody > a.size {
		return event.Copy{}, fmt.Errorf("an event claims %d bytes, %d of them headers", a.size, a.headerInBody)
	}
	var err error
	if a.Copy, err = d.describe(in); err != nil {
		return event.Copy{}, err
	}
	if in.PieceOf == 0 {
		return a.finish(now), nil
	}
	if len(d.partial) >= maxPartial {
		return event.Copy{}, errors.New("too many events are in pieces at once")
	}
	if d.partial == nil {
		d.partial = map[uint32]*arrival{}
	}
	kept := a
	kept.Body = make([]byte, 0, min(a.size, 64<<10)) // a claim alone must not cost much
	d.partial[in.PieceOf] = &kept
	return d.extend(now, &kept, in)
}

func (d *decoder) extend(now time.Duration, a *arrival, in *unpacked) (event.Copy, error) {
	if len(a.Body)+len(in.Body) > a.size {
		return event.Copy{}, errors.New("an event's pieces exceed its size")
	}
	a.Body = append(a.Body, in.Body...)
	if in.Abandoned || len(a.Body) == a.size {
		delete(d.partial, in.PieceOf)
	}
	if len(a.Body) < a.size {
		return event.Copy{}, nil
	}
	return a.finish(now), nil
}

// finish charges the event for its time in transit, so that its validity
// holds whatever the two clocks say and however long the link stalled.
func (a *arrival) finish(now time.Duration) event.Copy {
	if a.headerInBody > 0 {
		a.Header, a.Body = a.Body[:a.headerInBody:a.headerInBody], a.Body[a.headerInBody:]
	}
	a.TimesUS = slices.Clip(append(a.TimesUS, wire.Micros(now-a.sent)))
	var ageUS uint64
	for _, us := range a.TimesUS {
		ageUS += min(us, 1<<49)
	}
	a.Arrived, a.Taken = now, now-wire.Duration(ageUS)
	return a.Copy
}

func (d *decoder) describe(in *unpacked) (event.Copy, error) {
	if in.Slot >= numSlots {
		return event.Copy{}, fmt.Errorf("there is no slot %d", in.Slot)
	}
	s := d.slots.use(in.Slot)
	if err := cmp.Or(d.editTexts(s, in), s.setProfile(in.Profile, d.peer), s.setTargets(in)); err != nil {
		return event.Copy{}, err
	}
	if len(in.TimesUs) != 2*len(s.profile.Via)-1 {
		return event.Copy{}, errors.New("an event's times do not match its path")
	}
	if in.Publisher != nil {
		s.publisher = *in.Publisher
	}
	s.serial += uint64(in.SerialStep)
	s.unixNano += in.TimeStep
	header, body := s.header, in.Body
	if in.HeaderInBody > 0 {
		header = nil
	}
	if in.PieceOf != 0 {
		body = nil
	}
	e := d.events.New(header, body)
	targets, timesUS := e.Room()
	e.Profile, e.Subject, e.Reply = s.profile, s.subject, s.reply
	e.Publisher, e.Serial, e.UnixNano = s.publisher, s.serial, s.unixNano
	timesUS = append(timesUS, in.TimesUs...)
	e.TimesUS, e.Trace = timesUS, event.TraceOf(in.Trace)
	e.Aged = wire.Duration(uint64(max(in.AgedUs, 0))) - wire.Duration(-uint64(min(in.AgedUs, 0)))
	return event.Copy{Event: e, Targets: append(targets, s.targets...)}, nil
}

// editTexts checks the subjects, because they go into protocol lines.
func (d *decoder) editTexts(s *slot, in *unpacked) (err error) {
	if s.subject, err = applyEdit(s.subject, in.SubjectEdit); err != nil {
		return err
	}
	if s.reply, err = applyEdit(s.reply, in.ReplyEdit); err != nil {
		return err
	}
	if len(in.HeaderEdit) > 0 {
		if d.edited, err = appendEdited(d.edited[:0], s.header, in.HeaderEdit); err != nil {
			return err
		}
		s.header, d.edited = d.edited, s.header
	}
	if len(in.SubjectEdit) > 0 || s.subject == "" {
		err = subject.CheckLiteral(s.subject)
	}
	if err == nil && len(in.ReplyEdit) > 0 && s.reply != "" {
		err = subject.CheckLiteral(s.reply)
	}
	return err
}

func (s *slot) setProfile(p *wire.Profile, peer string) error {
	if p == nil {
		return nil
	}
	if p.Priority > qos.MaxPriority || p.Demotion > event.MaxDemotion || len(p.Via) >= event.MaxHops {
		return fmt.Errorf("an event has priority %d after %d hops", p.Priority, len(p.Via))
	}
	s.profile = event.ProfileOf(p)
	s.profile.Via = slices.Concat(p.Via, []string{peer})
	if s.profile.Sealed = p.Group != ""; s.profile.Sealed {
		if err := group.Check(p.Group); err != nil {
			return err
		}
	}
	return checkAll(p.Via, identity.CheckName)
}

func (s *slot) setTargets(in *unpacked) error {
	count := len(in.routes)
	if count == 0 {
		count = len(s.targets)
	}
	if count == 0 || count != len(in.SeqSteps) || len(in.Skips) > 0 && count != len(in.Skips) ||
		len(in.Proofs) > 0 && count*len(event.Proof{}) != len(in.Proofs) {
		return errors.New("an event's numbers do not match its routes")
	}
	targets := slices.Grow(s.targets, max(count-len(s.targets), 0))[:count] // each takes its predecessor's place
	for i := range targets {
		targets[i] = event.Target{Route: targets[i].Route, Seq: s.seq(i) + uint64(in.SeqSteps[i])}
		if len(in.Proofs) > 0 {
			targets[i].Proof = event.Proof(in.Proofs[i*len(event.Proof{}):])
		}
		if len(in.Skips) > 0 {
			targets[i].Skip = decodeSkip(in.Skips[i], targets[i].Seq)
		}
		if len(in.routes) > 0 {
			targets[i].Route = in.routes[i]
		}
	}
	ordinals := in.Ordinals
	for i, t := range targets {
		if len(t.Ordered) > len(ordinals) {
			return errors.New("an event's ordinals do not match its routes")
		}
		if len(t.Ordered) > 0 {
			targets[i].Ordinals, ordinals = ordinals[:len(t.Ordered)], ordinals[len(t.Ordered):]
		}
	}
	s.targets = targets
	return nil
}

func decodeSkip(code, seq uint64) uint64 {
	switch {
	case code == 0 || seq == 0:
		return 0
	case code == 1:
		return seq - 1
	}
	return min(code, seq) - 1
}

func checkAll(names []string, check func(string) error) error {
	for _, name := range names {
		if err := check(name); err != nil {
			return err
		}
	}
	return nil
}
