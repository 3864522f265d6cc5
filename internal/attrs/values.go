package attrs

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// ParseTraceparent reads a W3C trace context. It is not ok for one that is malformed.
func ParseTraceparent(value []byte) (parent event.Trace, sampled, ok bool) {
	const length = 55 // a later version may add fields
	if len(value) < length || value[2] != '-' || value[35] != '-' || value[52] != '-' ||
		len(value) > length && (string(value[:2]) == "00" || value[length] != '-') {
		return parent, false, false
	}
	var version, flags [1]byte
	for _, field := range [...]struct{ to, from []byte }{
		{version[:], value[:2]}, {parent.TraceID[:], value[3:35]}, {parent.SpanID[:], value[36:52]}, {flags[:], value[53:55]},
	} {
		if _, err := hex.Decode(field.to, field.from); err != nil {
			return event.Trace{}, false, false
		}
	}
	if version[0] == 0xff || parent.TraceID == [16]byte{} || parent.SpanID == [8]byte{} {
		return event.Trace{}, false, false
	}
	return parent, flags[0]&1 == 1, true
}

// TimeField reads a member of a JSON object as a time: RFC 3339, the same
// without a zone for UTC, or a count since 1970 in seconds, milliseconds,
// microseconds or nanoseconds, told apart by size.
func TimeField(data []byte, name string) (time.Time, bool) {
	var members map[string]json.RawMessage
	if json.Unmarshal(data, &members) != nil {
		return time.Time{}, false
	}
	text := string(members[name])
	_ = json.Unmarshal(members[name], &text) // a number stays as it is
	for _, layout := range [...]string{time.RFC3339Nano, "2006-01-02T15:04:05", time.DateTime} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, t.Year() > 1700 && t.Year() < 2260 // what nanoseconds can count
		}
	}
	count, err := strconv.ParseFloat(text, 64)
	if err != nil || !(count > 0 && count < 9e18) {
		return time.Time{}, false
	}
	unit := int64(time.Second)
	for count*float64(unit) >= 9e18 {
		unit /= 1000
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.Unix(0, whole*unit), true
	}
	return time.UnixMicro(int64(math.Round(count * float64(unit) / 1e3))), true
}

// TimeOf is an event's time attribute, or else the time that its node gave it.
// It is not ok if the attribute is malformed.
func TimeOf(e *event.Event, attribute []byte) (time.Time, bool) {
	if len(attribute) == 0 {
		return time.Unix(0, e.UnixNano), true
	}
	t, err := time.Parse(time.RFC3339Nano, string(attribute))
	return t, err == nil
}
