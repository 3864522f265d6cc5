package work

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/qos"
)

var errTooLate = errors.New("its validity ran out while the job ran")

// ofOnePublication are the attributes that do not pass a pool as they are.
var ofOnePublication = []string{
	"replyto", "sequence", "priority", "maxlatency", "validity", "expirytime", "supersede",
	"delivery", "paths", "confidentiality", "quality", "period", "bandwidth",
}

// letter is an event that a job gives rise to.
type letter struct {
	subject string
	event   event.Event
	// group may be empty, and expires zero.
	group   string
	expires time.Time
}

// newLetter has the job's attributes, and of its QoS what carries over.
func (c *Config) newLetter(t *task, to string) letter {
	attributes := t.Event.Context.Clone().AsV1()
	maps.DeleteFunc(attributes.Extensions, func(name string, _ any) bool {
		return slices.Contains(ofOnePublication, name) || strings.HasPrefix(name, "dsse")
	})
	e := event.Event{Context: attributes}
	// A job that has the default only for want of a choice leaves it to the next topic.
	if _, chosen := t.Event.Extensions()["priority"]; chosen || t.job.Priority != qos.DefaultPriority {
		e.SetExtension("priority", t.job.Priority)
	}
	var offer qos.Offer
	_ = offer.Set("delivery", t.attribute("delivery")) // it may have none
	if delivery := max(offer.Delivery, c.Need.Delivery); delivery > qos.AtMostOnce && natsevent.CanBeKept(to) {
		e.SetExtension("delivery", delivery.String())
	}
	return letter{subject: to, event: e, group: t.group}
}

// answerLetter has the same source and id each time that the job is done, so that a node stores it once.
func (c *Config) answerLetter(t *task, to string) letter {
	l := c.newLetter(t, to)
	id := sha256.Sum256([]byte(t.Subject + "\n" + t.Event.Source() + "\n" + t.Event.ID()))
	l.event.SetID(hex.EncodeToString(id[:16]))
	l.event.SetSource("/weir/work/" + slug(c.share()))
	l.event.SetType(c.AnswerType)
	l.event.SetDataSchema("")
	l.event.SetDataContentType(natsevent.ContentType(t.answer))
	l.event.SetExtension("causationid", t.Event.ID())
	l.event.DataEncoded, l.expires = t.answer, t.delivery.Expires
	return l
}

// deadLetter is the job itself. It has no validity, since it is for whoever looks into the failure.
func (c *Config) deadLetter(t *task, reason string) letter {
	to := DeadPrefix + t.Subject
	if c.DeadLetter != "" {
		to = c.fill(c.DeadLetter, t.Subject)
	}
	l := c.newLetter(t, to)
	l.event.SetExtension("deadsubject", t.Subject)
	l.event.SetExtension("deadreason", strings.ToValidUTF8(reason, "?"))
	l.event.DataEncoded = t.Event.DataEncoded
	return l
}
