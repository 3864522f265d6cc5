package broker

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/mqtt"
	"github.com/weir-mesh/weir/internal/recordfile"
	"github.com/weir-mesh/weir/internal/storedir"
)

// lazySave is how long changes wait that nobody is waiting for.
const lazySave = time.Second

// devices is the MQTT server and its way to the disk. The file belongs to runMQTTSaves, and the rest needs a turn.
type devices struct {
	*mqtt.Server
	address string
	// file is nil if the node has no store.
	file *recordfile.DB[mqtt.Record]
	save chan struct{}
	// damaged and failure are for the status: what could not be read at the start, and why the last write failed.
	damaged []string
	failure error
	// slow counts the clients that were disconnected for not reading.
	slow int64
}

// startDevices comes before Start.
func (c *core) startDevices(config Config, address string) (err error) {
	d := &devices{address: address, save: make(chan struct{}, 1)}
	terms := mqtt.Config{
		Mesh: c.mesh, Rand: c.intake.rand,
		MaxSessions: c.limits.Connections, MaxSubscriptions: c.limits.Subscriptions, Expiry: c.limits.DurableExpiry,
	}
	var saved []mqtt.Record
	if c.storage != nil {
		terms.Store = c.storage.store
		d.file, saved, d.damaged, err = recordfile.Open[mqtt.Record](filepath.Join(config.Store, storedir.MQTTFile), "give up its sessions and retained messages")
		if err != nil {
			return err
		}
	}
	var unreadable []string
	d.Server, unreadable, err = mqtt.New(terms, (*mqttHost)(c), saved)
	c.devices, d.damaged = d, append(d.damaged, unreadable...)
	if len(d.damaged) > 0 {
		c.log.Error("records of "+storedir.MQTTFile+" are damaged, and left out", "records", len(d.damaged), "first", d.damaged[0])
	}
	return err
}

func (d *devices) Close() error {
	if d == nil || d.file == nil {
		return nil
	}
	return d.file.Close()
}

func (c *core) tickDevices() {
	tick := time.NewTicker(mqtt.TickEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			c.enter()
			c.devices.Tick()
			c.leave()
		case <-c.stop:
			return
		}
	}
}

func (c *core) runMQTTSaves() {
	d, lazy := c.devices, time.NewTicker(lazySave)
	defer lazy.Stop()
	for stopping := false; !stopping; {
		select {
		case <-d.save:
		case <-lazy.C:
		case <-c.stop:
			stopping = true
		}
		c.enter()
		changes, written := d.Changes()
		c.leave()
		if len(changes) == 0 {
			continue
		}
		err := d.file.Write(changes)
		c.enter()
		if d.failure = err; err != nil {
			c.warn("MQTT sessions and retained messages cannot be saved", slog.Any("error", err))
		}
		written(err)
		c.leave()
	}
}

func (c *core) flushDevices() {
	if c.devices != nil {
		c.devices.Flush()
	}
}

// addTo completes a status. It lists the clients of every user only for one that may read everything.
func (d *devices) addTo(s *api.Status, asker *room) {
	if d == nil {
		return
	}
	all := asker == nil || asker.mayReadAll(">")
	s.MQTT = d.Status(func(user string) bool { return all || user == asker.login() })
	s.MQTT.Address, s.SlowClients = d.address, s.SlowClients+d.slow
	for why, count := range d.Dropped().ByName() {
		s.Dropped[why] += count
	}
	if len(d.damaged) > 0 {
		s.Problems = append(s.Problems, fmt.Sprintf("%d records of %s were damaged, so sessions, wills or retained messages are lost; see the node's log", len(d.damaged), storedir.MQTTFile))
	}
	if d.failure != nil {
		s.Problems = append(s.Problems, d.failure.Error())
	}
}

// mqttHost is the core as the MQTT server sees it. Its methods run within a turn.
type mqttHost core

func (h *mqttHost) Now() time.Duration   { return h.now }
func (h *mqttHost) Wall() time.Time      { return h.wall() }
func (h *mqttHost) Share(e *event.Event) { (*core)(h).serveHere(e) }
func (h *mqttHost) Save()                { h.woken = append(h.woken, h.devices.save) }

func (h *mqttHost) Warn(message string, attributes ...slog.Attr) {
	(*core)(h).warn(message, attributes...)
}

func (h *mqttHost) User(name string) mqtt.User {
	if r := h.roomOf(name); r != nil {
		return mqttUser{(*core)(h), r}
	}
	return nil
}

// mqttUser is a room as the MQTT server sees it.
type mqttUser struct {
	core *core
	room *room
}

func (u mqttUser) Name() string             { return u.room.login() }
func (u mqttUser) MayRead(name string) bool { return u.room.mayRead(name) }

func checkNotLocal(name string) error {
	if staysLocal(name) {
		return fmt.Errorf("%w: the subject %.200q is NATS's or the node's own; use another", access.ErrForbidden, name)
	}
	return nil
}

func (u mqttUser) CheckPublish(name string) error {
	return cmp.Or(checkNotLocal(name), u.room.checkPublish(name))
}

func (u mqttUser) CheckSubscribe(pattern string) error {
	if err := checkNotLocal(pattern); err != nil || u.room.maySubscribe(pattern) {
		return err
	}
	return u.room.cannotSubscribe(pattern)
}

func (u mqttUser) Take(p mqtt.Publication) (t mqtt.Taken, err error) {
	c, r := u.core, u.room
	s := c.intake.lookUp([]byte(p.Subject))
	// A subscription that NATS has confirmed must get this event, though no tap has told of it yet.
	if c.catchUp(r, s.name); r.lag.checkedAt != c.now {
		r.lag.checkedAt = c.now
		c.catchUpWith(r)
	}
	e := entry{offer: mesh.Offered{Offer: s.topic.offer, Wall: c.wall()}}
	e.Event, e.found, err = c.newEvent(s, s.topic.mostPriority, &e.offer, &leaf.Op{Body: p.Payload})
	e.offer.Delivery = max(e.offer.Delivery, p.Least)
	e.Evictable = e.kept() && s.topic.DropOldest
	if err = cmp.Or(u.CheckPublish(s.name), err); err == nil {
		err = c.admitOne(r, &e, "")
	}
	if err == nil && !p.Will {
		err = c.checkRate(r, e.Priority, len(e.Body))
	}
	if t.Event, t.Offer = e.Event, e.offer; err != nil {
		t.Why = reasonOf(err)
	} else if e.kept() {
		t.Key = r.retryKey(e.Subject, &e.found)
	}
	return t, err
}
