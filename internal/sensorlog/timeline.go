package sensorlog

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/sensorlog/stamp"
	"github.com/weir-mesh/weir/internal/sheet"
)

const zoneRemedy = "pass --timezone with a name such as Europe/Berlin, or an offset such as +02:00"

// timeline turns the time cells of each row into an instant.
type timeline struct {
	settings
	columns   timeColumns
	described string // the columns, for messages
	order     dateOrder
	local     *time.Location // for times that have no zone of their own
	ownZones  bool           // the first time has one

	previous time.Time
	repeats  bool // rows have shared a time
}

// newTimeline returns nil if the table has no time.
func newTimeline(table *sheet.Reader, s settings) (*timeline, error) {
	columns, err := timeFinder{s, table}.find()
	if err != nil || len(columns.at) == 0 {
		return nil, err
	}
	var label string
	for _, i := range columns.at {
		label += table.Columns()[i].Name + " " + table.Columns()[i].Unit + " "
	}
	t := &timeline{settings: s, columns: columns, described: describeColumns(table.Columns(), columns.at), local: s.zone}
	if s.order == 0 {
		s.order = orderIn(label)
	}
	t.order = newDateOrder(s.order)
	for _, record := range table.Sample() {
		if first, ok := columns.read(record); ok {
			t.ownZones = first.Zone != nil
			if first.VagueZone != "" && s.zone == nil {
				return nil, refuse(record.Line, vagueZone(first.VagueZone), zoneRemedy)
			}
			break
		}
	}
	if t.local == nil {
		var vague string
		if t.local, vague = zoneIn(label, table.Titles()); vague != "" && !t.ownZones {
			return nil, refuse(table.HeaderLine(), vagueZone(vague), zoneRemedy)
		}
	}
	return t, nil
}

func vagueZone(name string) string { return "the zone " + name + " has several meanings" }

var zoneTitle = regexp.MustCompile(`(?i)\b(time[ _]?zone|zeitzone)\b`)

// zoneIn looks in the time's label, then in titles such as "Time zone: UTC+1".
func zoneIn(label string, titles []string) (zone *time.Location, vague string) {
	zone, vague = stamp.FindZone(label)
	for _, title := range titles {
		if zone == nil && vague == "" && zoneTitle.MatchString(title) {
			zone, vague = stamp.FindZone(title)
		}
	}
	if zone == nil {
		zone = time.UTC
	}
	return zone, vague
}

// observe learns from a row, and reports whether its date is still ambiguous.
func (t *timeline) observe(record sheet.Record) bool {
	if t.order.chosen != 0 {
		return false
	}
	s, ok := t.columns.read(record)
	if !ok {
		return false
	}
	t.order.observe(s, witness{record.Line, t.columns.text(record)})
	return t.order.needs(s)
}

// instant must see the rows in order.
func (t *timeline) instant(record sheet.Record) (time.Time, error) {
	bad := func(cause, remedy string) (time.Time, error) {
		return time.Time{}, &RowError{Line: record.Line, Cause: cause, Remedy: remedy}
	}
	s, ok := t.columns.read(record)
	if !ok {
		if text := t.columns.text(record); text != "" {
			return bad(t.notATime(text))
		}
		return bad("the time is missing from "+t.described, "fill it in, or pass --time-column none")
	}
	wall, ok := t.order.wall(s)
	if !ok {
		return bad(fmt.Sprintf("%s is no date when read %v", sheet.Quote(t.columns.text(record)), t.order.chosen),
			"correct it, or pass another --date-order")
	}
	zone := s.Zone
	if zone == nil {
		if zone = t.local; s.VagueZone != "" && t.zone == nil {
			return bad(vagueZone(s.VagueZone), zoneRemedy)
		}
	}
	first, last, ok := stamp.Instants(wall, zone)
	if !ok {
		return bad(fmt.Sprintf("the clocks in %v skipped %s when summer time began", zone, sheet.Quote(t.columns.text(record))),
			"if the logger keeps standard time, pass --timezone with its offset")
	}
	return t.advance(first, last), nil
}

// advance picks the second pass of a repeated hour once the clock has gone
// back, or has stood still in a log whose rows do not share times.
func (t *timeline) advance(first, last time.Time) time.Time {
	now := first
	if first.Before(t.previous) && !last.Before(t.previous) || first.Equal(t.previous) && !t.repeats {
		now = last
	}
	t.repeats, t.previous = t.repeats || now.Equal(t.previous), now
	return now
}

func (t *timeline) note() string {
	parts := []string{"time from " + t.described}
	if t.columns.spelling != "" {
		parts = append(parts, t.columns.spelling)
	}
	if order := t.order.chosen; t.order.assumed && order != 0 {
		parts = append(parts, fmt.Sprintf("taken to be %v (--date-order changes that)", order))
	} else if order != 0 {
		parts = append(parts, order.String())
	}
	if !t.ownZones {
		parts = append(parts, t.local.String())
	} else if t.columns.spelling == "" {
		parts = append(parts, "in the zone that each value gives")
	}
	return strings.Join(parts, ", ")
}
