package mesh

import (
	"slices"
	"strconv"
	"testing"
	"time"
)

// returnOfTheFastSide publishes 400 events while the fast side of a diamond comes back. The
// slow side's relay is near, so the origin cannot recall what is on its way from there.
func returnOfTheFastSide(w *world, from, to *site, fast, slow [2]*cable, offers ...string) {
	uplink := fast[1]
	uplink.silent, slow[0].delay, slow[1].delay = true, ms, 80*ms
	w.run(10 * time.Second)
	from.meet(to)
	publish := from.counting("x", offers...)
	w.during(time.Second, 5*ms, publish)
	uplink.silent = false
	w.during(time.Second, 5*ms, publish)
	w.run(time.Second)
}

func (c *client) numbers() (numbers []int) {
	for _, d := range c.got() {
		n, _ := strconv.Atoi(string(d.Body))
		numbers = append(numbers, n)
	}
	return numbers
}

func TestAnAlarmIsNeitherLostNorHeldBackWhenALinkReturns(t *testing.T) {
	for name, c := range map[string]struct{ flags, offers []string }{
		"warn-latency":        {flags: []string{"warn-latency", "50ms"}},
		"max-latency":         {flags: []string{"max-latency", "1s"}},
		"maxlatency":          {offers: []string{"maxlatency", "50ms"}},
		"maxlatency, plainly": {offers: []string{"maxlatency", "50ms"}},
	} {
		w, from, to, fast, slow := diamond(t, nil)
		sub := &client{site: to}
		if name == "maxlatency, plainly" {
			to.subscribe(Subscription{Subject: "x"})
		} else {
			sub = to.require("x", c.flags...)
		}
		returnOfTheFastSide(w, from, to, fast, slow, c.offers...)
		got := sub.numbers()
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(got)))); len(got) != 400 || distinct != 400 {
			t.Errorf("%s: %d events came, %d of them distinct, want 400; dropped: %v", name, len(got), distinct, to.status().Dropped)
		}
		for _, d := range sub.got() {
			if waited := d.at + to.offset - d.Arrived; waited > 0 {
				t.Fatalf("%s: event %s waited %v at its destination", name, d.Body, waited)
			}
		}
	}
}

func TestThoseWhoWantTheNewestGetNoOvertakenAlarm(t *testing.T) {
	w, from, to, fast, slow := diamond(t, nil)
	alarms := to.require("x", "warn-latency", "1s")
	others := map[string]*client{
		"no bound":   to.require("x"),
		"a deadband": to.require("x", "warn-latency", "1s", "deadband", "1"),
		"thinning":   to.require("x", "warn-latency", "1s", "max-rate", "1000"),
	}
	returnOfTheFastSide(w, from, to, fast, slow)
	if got := alarms.numbers(); len(got) != 400 || slices.IsSorted(got) {
		t.Fatalf("got %v, want 400 with some overtaken", got)
	}
	for name, sub := range others {
		if got := sub.numbers(); !slices.IsSorted(got) || !sub.wasAdvised("overtaken") {
			t.Errorf("with %s it got %v, and the advice %v", name, got, sub.advised)
		}
	}
}
