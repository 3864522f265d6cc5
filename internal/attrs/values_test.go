package attrs

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	spanID  = "00f067aa0ba902b7"
	bothIDs = "-" + traceID + "-" + spanID + "-"
)

func TestParseTraceparent(t *testing.T) {
	for value, want := range map[string]bool{
		"00" + bothIDs + "01": true, "00" + bothIDs + "00": false, "00" + bothIDs + "02": false, "00" + bothIDs + "03": true,
		"01" + bothIDs + "01-later": true,
	} {
		parent, sampled, ok := ParseTraceparent([]byte(value))
		if got := fmt.Sprintf("-%x-%x-", parent.TraceID, parent.SpanID); !ok || sampled != want || got != bothIDs {
			t.Errorf("%s: got %s, sampled=%v, ok=%v; want its ids, sampled=%v", value, got, sampled, ok, want)
		}
	}
	for _, value := range []string{
		"", "00" + bothIDs + "1", "00" + bothIDs + "01-later", "01" + bothIDs + "01x", "ff" + bothIDs + "01",
		"0g" + bothIDs + "01", "00" + bothIDs + "0g", "00_" + traceID + "_" + spanID + "_01",
		"00-" + strings.Repeat("0", 32) + "-" + spanID + "-01", "00-" + traceID + "-" + strings.Repeat("0", 16) + "-01",
	} {
		if _, sampled, ok := ParseTraceparent([]byte(value)); ok || sampled {
			t.Errorf("%q: got sampled=%v, ok=%v; want it refused", value, sampled, ok)
		}
	}
}

func TestTimeField(t *testing.T) {
	base := time.Date(2023, 11, 14, 22, 13, 20, 0, time.UTC)
	for value, after := range map[string]time.Duration{
		`"2023-11-14T22:13:20Z"`:                0,
		`"2023-11-15T00:13:20.123456789+02:00"`: 123456789,
		`"2023-11-14T22:13:20"`:                 0,
		`"2023-11-14 22:13:20.5"`:               500 * time.Millisecond,
		`1700000000`:                            0,
		`"1700000000"`:                          0,
		`1.7e9`:                                 0,
		`1700000000.123`:                        123 * time.Millisecond,
		`1700000000123`:                         123 * time.Millisecond,
		`1700000000123.5`:                       123500 * time.Microsecond,
		`1700000000123456`:                      123456 * time.Microsecond,
		`1700000000123456789`:                   123456789,
	} {
		if got, ok := TimeField([]byte(`{"v":1,"at":`+value+`}`), "at"); !ok || !got.Equal(base.Add(after)) {
			t.Errorf("%s: got %v, %v; want %v", value, got, ok, base.Add(after))
		}
	}
	for _, data := range []string{
		``, `null`, `[1]`, `{"at":1`, `{"other":1700000000}`, `{"at":null}`, `{"at":true}`, `{"at":{}}`, `{"at":"noon"}`,
		`{"at":0}`, `{"at":-5}`, `{"at":1e19}`, `{"at":"NaN"}`, `{"at":"Inf"}`, `{"at":"0001-01-01T00:00:00Z"}`, `{"at":"9999-01-01T00:00:00Z"}`,
	} {
		if got, ok := TimeField([]byte(data), "at"); ok {
			t.Errorf("%s: got %v, want no time", data, got)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"00" + bothIDs + "01", `8999999999`, `8.999999999999999e18`, `"2259-12-31T23:59:59-23:59"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if at, ok := TimeField([]byte(`{"at":`+value+`}`), "at"); ok && !time.Unix(0, at.UnixNano()).Equal(at) {
			t.Errorf("nanoseconds cannot count %v", at)
		}
		parent, _, ok := ParseTraceparent([]byte(value))
		if ids := fmt.Sprintf("-%x-%x-", parent.TraceID, parent.SpanID); ok && !strings.EqualFold(value[2:2+len(ids)], ids) {
			t.Errorf("got the ids %s", ids)
		}
	})
}
