package stamp_test

import (
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/sensorlog/stamp"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

// utc gives the instant without its final Z, or "" if there is none.
func utc(s stamp.Stamp, ok bool, order stamp.Order) string {
	wall, exists := s.Wall(order)
	if !ok || !exists {
		return ""
	}
	if s.Zone != nil {
		wall, _, _ = stamp.Instants(wall, s.Zone)
	}
	return wall.Format("2006-01-02 15:04:05.999999999")
}

func TestSpellings(t *testing.T) {
	for want, texts := range map[string][]string{
		"2024-01-31 15:04:05": {
			"2024-01-31t15:04:05z", "2024/1/31 15.04.05", "20240131T150405Z", "20240131150405", "2024-01-31_15-04-05",
			"31.01.24 15:04:05", "31-JAN-24 3:04:05 pm", "January 31st, 2024 at 3:04:05 p.m.", "31. Jänner 2024, 15:04:05 Uhr",
			"Wed Jan 31 15:04:05 2024", "Wed Jan 31 10:04:05 EST 2024", "Wed, 31 Jan 2024 16:04:05 +0100", "15:04:05, 31/01/2024",
			"2024-01-31 20:34:05+05:30", "2024-01-31 07:04:05 -08", "2024-01-31 16:04:05 +0100 CET", "31/Jan/2024:15:04:05 +0000",
			"Wed Jan 31 2024 16:04:05 GMT+0100 (Central European Standard Time)", "2024-01-31T16:04:05+01:00[Europe/Berlin]",
			"2024年1月31日 15:04:05",
		},
		"2024-01-31 15:04:05.12": {"2024-01-31 15:04:05.12", "2024-01-31 15:04:05,120", "31/01/2024 15:04:05:120"},
		"2024-01-31 00:00:00":    {"2024-01-31", "31 janv. 2024", "Jan 31, 2024 12:00 AM", "2024-01-30 24:00", "20240131"},
		"2024-01-31 12:00:00":    {"31/1/2024 12 PM", "31/01/2024 12h00"},
		"": {
			"", "12", "1.5", "10:15", "2024-02-30", "2024-01-31 25:00", "2024-01-31 10:61", "2024-01-31 13:00 AM", "2024-01-31 10",
			"31 Foo 2024", "31 jui 2024", "2024-01-31 10:00 XYZ", "2024-01-31 10:00+25:00", "2024-01-31 10:00:00 5", "192.168.1.1", "1/2-2024",
		},
	} {
		for _, text := range texts {
			s, ok := stamp.Parse(text)
			if got := utc(s, ok, stamp.DMY); got != want {
				t.Errorf("%q: got %q, want %q", text, got, want)
			}
		}
	}
}

func TestFormats(t *testing.T) {
	for _, c := range [][3]string{
		{"%d%m%y %H%M%S", "310124 150405", "2024-01-31 15:04:05"},
		{"%F %T.%f%z", "2024-01-31 16:04:05.123456789+01:00", "2024-01-31 15:04:05.123456789"},
		{"%a %e %B %Y %I:%M %p", "Mon  1 January 2024 12:30 am", "2024-01-01 00:30:00"},
		{"%Y,%j,%H%M", "2024,366,2400", "2025-01-01 00:00:00"},
		{"%s", "86400.5", "1970-01-02 00:00:00.5"},
		{"%s.%f", "86400.25", "1970-01-02 00:00:00.25"},
		{"%Y,%j", "2023,366", ""},
		{"%F", "2024-02-30", ""},
		{"%F", "2024-02-03 10:00", ""},
	} {
		format, err := stamp.NewFormat(c[0])
		if err != nil {
			t.Fatal(err)
		}
		s, ok := format.Parse(c[1])
		if got := utc(s, ok, stamp.MDY); got != c[2] {
			t.Errorf("%q as %q: got %q, want %q", c[1], c[0], got, c[2])
		}
	}
	for _, codes := range []string{"%F %Q", "%F %", "%H:%M", "2006-01-02", "%F %I:%M"} {
		if _, err := stamp.NewFormat(codes); err == nil {
			t.Errorf("%q was taken", codes)
		}
	}
}

func TestZonesInLabels(t *testing.T) {
	for label, want := range map[string]string{
		"Date Time, GMT-08:00": "UTC-08:00", "time (UTC+5:30)": "UTC+05:30", "time_utc": "UTC", "Time (PST)": "UTC-08:00",
		"Date/Time [europe/berlin]": "Europe/Berlin", "Date/Time": "", "time (IST)": "IST?", "Time GMT 08:00": "GMT 08:00?",
	} {
		got := ""
		if zone, vague := stamp.FindZone(label); zone != nil {
			got = zone.String()
		} else if vague != "" {
			got = vague + "?"
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", label, got, want)
		}
	}
}

func TestWrittenTimesReadBack(t *testing.T) {
	layouts := []struct {
		layout string
		order  stamp.Order
	}{
		{time.RFC3339, 0}, {time.RFC1123Z, 0}, {time.RubyDate, 0}, {"January 2, 2006 3:04:05 PM -07:00", 0},
		{"2/1/2006 15:04:05 -0700", stamp.DMY}, {"01/02/06 03:04:05pm -0700", stamp.MDY}, {"06-01-02 15.04.05 -0700", stamp.YMD},
	}
	rapid.Check(t, func(t *rapid.T) {
		at := time.Unix(rapid.Int64Range(4e8, 3e9).Draw(t, "seconds"), 0).UTC()
		want := at.Format(time.DateTime)
		l := rapid.SampledFrom(layouts).Draw(t, "layout")
		text := at.In(time.FixedZone("", 900*rapid.IntRange(-48, 56).Draw(t, "quarters"))).Format(l.layout)
		if s, ok := stamp.Parse(text); utc(s, ok, l.order) != want {
			t.Fatalf("%q: got %q, want %q", text, utc(s, ok, l.order), want)
		}
		for _, count := range []int64{at.Unix(), at.UnixMilli(), at.UnixMicro(), at.UnixNano()} {
			text := strconv.FormatInt(count, 10)
			unit, _ := stamp.EpochUnit(text)
			if s, ok := stamp.Epoch(text, max(unit, 1)); utc(s, ok, 0) != want {
				t.Fatalf("%q: got %q, want %q", text, utc(s, ok, 0), want)
			}
		}
		text = strconv.FormatFloat(25569+float64(at.Unix())/86400, 'f', 10, 64)
		if s, ok := stamp.Serial(text); utc(s, ok, 0) != want {
			t.Fatalf("%q: got %q, want %q", text, utc(s, ok, 0), want)
		}
	})
}

func FuzzStamps(f *testing.F) {
	f.Add("Wed, 31 Jan 2024 3:04:05.1 p.m. +01:00", "%a, %d %b %Y %I:%M:%S.%f %p %z")
	f.Add("1.7067134451e9", "%s")
	f.Fuzz(func(t *testing.T, text, codes string) {
		parsers := []func(string) (stamp.Stamp, bool){
			stamp.Parse, stamp.Serial, func(text string) (stamp.Stamp, bool) { return stamp.Epoch(text, time.Millisecond) },
		}
		if format, err := stamp.NewFormat(codes); err == nil {
			parsers = append(parsers, format.Parse)
		}
		for _, parse := range parsers {
			s, ok := parse(text)
			wall, exists := s.Wall(s.Orders & -s.Orders)
			if ok && (!exists || wall.Year() < 1000 || wall.Year() > 9999) {
				t.Fatalf("%q was taken as %v", text, wall)
			}
		}
	})
}
