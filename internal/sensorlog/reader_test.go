package sensorlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type example struct {
	text    string
	options Options
	want    string
}

func checkExamples(t *testing.T, examples []example) {
	t.Helper()
	for _, c := range examples {
		for way, open := range openers {
			rows, err := drain(open(t, c.text, c.options))
			if got := show(rows...); err != nil || got != c.want {
				t.Errorf("%s %q:\ngot  %s, %v\nwant %s", way, c.text, got, err, c.want)
			}
		}
	}
}

func TestValues(t *testing.T) {
	checkExamples(t, []example{
		{text: "p,q,r,s,u\n-200,,NaN,n/a,<ok>\n", want: `{"p":-200,"q":null,"r":null,"s":"n/a","u":"<ok>"}`},
		{text: "x,x,x_2,\n1,2,3,4\n", want: `{"x":1,"x_3":2,"x_2":3,"column_4":4}`},
		{text: "x;y\n1.234;1\n5;0,5\n", want: `{"x":1234,"y":1} {"x":5,"y":0.5}`},
		{text: "x\ty\n1,234\t1\n5\t0.5\n", want: `{"x":1234,"y":1} {"x":5,"y":0.5}`},
		{text: "x;y\n1,234;2\n", want: `{"x":1.234,"y":2}`},
		{text: "x,y\n1.234,2\n500,2\n", want: `{"x":1.234,"y":2} {"x":500,"y":2}`},
		{text: "x;version\n1,234;1.5\n2,5;1.5\n", want: `{"x":1.234,"version":1.5} {"x":2.5,"version":1.5}`},
		{"x\ty\n1,234\t2\n", Options{Decimal: "."}, `{"x":1234,"y":2}`},
		{"x~y\n1~\xe4\xe0\n", Options{Delimiter: "~", Encoding: "cp1251"}, `{"x":1,"y":"да"}`},
	})
}

func TestFindingTheTime(t *testing.T) {
	const want = `2024-01-31T15:04:00Z {"x":1}`
	checkExamples(t, []example{
		{text: "x,when\n1,2024-01-31 15:04\n", want: want},
		{text: "TIME,x,DATE\n3:04 PM,1,1/31/2024\n", want: want},
		{text: "Päivä;Aika;x\n31.1.2024;15.04.00;1\n", want: want},
		{text: "Date,Time,x\n2024-01-31 00:00:00,15:04,1\n", want: want},
		{text: "year,month,day,hour,minute,x\n2024,1,31,15,4,1\n", want: want},
		{text: "ts,x\n1706713440,1\n", want: want},
		{text: "timeMs,x\n1706713440000,1\n", want: want},
		{text: "Date;x\n45322,627778;1\n", want: want},
		{text: ",x\n2024-01-31 15:04,1\n", want: want},
		{text: "time (UTC+1),x\n2024-01-31 16:04,1\n", want: want},
		{text: "time,x\nEurope/Berlin,m\n2024-01-31 16:04,1\n", want: want},
		{text: "Time zone: GMT-5\ntime,x\n2024-01-31 10:04,1\n", want: want},
		{"time (UTC+1),x\n2024-01-31 17:04,1\n", Options{Timezone: "+02:00"}, want},
		{"time,x\n2024-01-31 15:04Z,1\n", Options{Timezone: "asia/tokyo"}, want},
		{"time,x\n2024-01-31 20:34 IST,1\n", Options{Timezone: "Asia/Kolkata"}, want},
		{"d,c,x\n20240131,1504,1\n", Options{TimeColumn: "D, C"}, want},
		{"date,time,x\n31|01|24,15~04,1\n", Options{TimeFormat: "%d|%m|%y %H~%M"}, want},
		{"x,\"at, local\"\n1,1706713440\n", Options{TimeColumn: "AT, LOCAL", TimeFormat: "%s"}, want},
		{"time,x\n2024-01-31,1\n", Options{TimeColumn: "none"}, `{"time":"2024-01-31","x":1}`},
		{text: "serviced,time\n2020-01-01,2024-01-31 15:04\n", want: `2024-01-31T15:04:00Z {"serviced":"2020-01-01"}`},
		{text: "date,sunrise\n2024-01-31,07:45\n", want: `2024-01-31T00:00:00Z {"sunrise":"07:45"}`},
		{text: "time,serial,version\n0.5,1706713440,1.2.10\n", want: `{"time":0.5,"serial":1706713440,"version":"1.2.10"}`},
		{text: "time_ms,x\n400000000,1\n", want: `{"time_ms":400000000,"x":1}`},
		{text: "time,x\n15:04:00,1\n", want: `{"time":"15:04:00","x":1}`},
	})
}

func TestDateOrder(t *testing.T) {
	for text, want := range map[string]string{
		"date\n01/02/2024\n13/02/2024":             "2024-02-01",
		"date\n01/02/2024\n01/13/2024":             "2024-01-02",
		"date\n03/03/2024":                         "2024-03-03",
		"date\n01.02.2024":                         "2024-02-01",
		"Date (MM/DD/YYYY)\n01/02/2024":            "2024-01-02",
		"date\n01/02/2024 23:50\n02/02/2024 00:00": "2024-02-01",
		"date\n01/02/2024 23:50\n01/03/2024 00:00": "2024-01-02",
		"date\n17/01/13\n17/01/14":                 "2017-01-13",
		"date\n17/01/13\n18/01/13":                 "2013-01-17",
		"date\n17-Jan-13":                          "2013-01-17",
	} {
		for way, open := range openers {
			rows, err := drain(open(t, text, Options{}))
			if err != nil || rows[0].Time.Format(time.DateOnly) != want {
				t.Errorf("%s %q: got %s, %v; want %s first", way, text, show(rows...), err, want)
			}
		}
	}
}

func TestEvidenceAtTheEndOfALongLog(t *testing.T) {
	const n = 5000
	text := "date\tx\n" + strings.Repeat("02/02/2024\t1,234\n", n) + strings.Repeat("02/03/2024\t1,234\n", n) + "02/13/2024\t1,5\n"
	for way, open := range openers {
		rows, err := drain(open(t, text, Options{}))
		must(t, err)
		if got, want := show(rows[0], rows[n]), `2024-02-02T00:00:00Z {"x":1.234} 2024-02-03T00:00:00Z {"x":1.234}`; got != want {
			t.Errorf("%s: got %s, want %s", way, got, want)
		}
	}
}

func TestTheHourThatRepeats(t *testing.T) {
	for _, c := range [][2]string{
		{"01:30 02:00 02:30 02:00 02:30 03:00", "23:30 00:00 00:30 01:00 01:30 02:00"},
		{"01:00 02:00 02:00 03:00", "23:00 00:00 01:00 02:00"},
		{"01:00 01:00 02:00 02:00", "23:00 23:00 00:00 00:00"},
	} {
		text := "time\n2024-10-27 " + strings.ReplaceAll(c[0], " ", "\n2024-10-27 ")
		rows, err := drain(asFile(t, text, Options{Timezone: "Europe/Berlin"}))
		var got []string
		for _, row := range rows {
			got = append(got, row.Time.Format("15:04"))
		}
		if err != nil || strings.Join(got, " ") != c[1] {
			t.Errorf("%s: got %v, %v; want %s", c[0], got, err, c[1])
		}
	}
}

func TestRefusedFiles(t *testing.T) {
	const plain = "time,x\n2024-01-31,1\n"
	for _, c := range []example{
		{text: "date,x\n01/02/2024,1\n02/02/2024,1\n", want: `line 2|"01/02/2024"|--date-order`},
		{text: "date,x\n13/02/2024,1\n02/13/2024,1\n", want: `line 3|"02/13/2024"|line 2|--date-order`},
		{text: "date,x\n24-01-13,1\n", want: `line 2|"24-01-13"|--date-order`},
		{text: "x\ty\n1,234\t1\n", want: `line 2|"1,234"|--decimal`},
		{text: "x;y\n999;1\n1.001;1\n", want: `line 3|"1.001"|--decimal`},
		{text: "x;y\n999;0,5\n1,360;0,5\n", want: `line 3|"1,360"|--decimal`},
		{text: "time,x\nnoon-ish,1\n", want: `line 2|"noon-ish"|--time-format|--time-column`},
		{text: "date,time,x\n2024-01-31,noon,1\n", want: `line 2|"2024-01-31 noon"|--time-format`},
		{text: "time,x\n2024013110,1\n", want: `line 2|"2024013110"|--time-format`},
		{text: "time,x\n1.70671E+09,1\n", want: `line 2|"1.70671E+09"`},
		{text: "time,x\n2024-01-31 10:00 CST,1\n", want: `line 2|CST|--timezone`},
		{text: "time (GMT 8),x\n2024-01-31 10:00,1\n", want: `line 1|GMT 8|--timezone`},
		{text: "PK\x03\x04", want: "save the sheet as CSV"},
		{plain, Options{TimeColumn: "when"}, `line 1|"when"|--time-column|"time", "x"`},
		{plain, Options{TimeColumn: "x"}, `line 2|"1"|--time-format`},
		{plain, Options{TimeFormat: "%d.%m.%Y"}, `line 2|"2024-01-31"|--time-format`},
		{plain, Options{TimeFormat: "%Q"}, "--time-format|%Q"},
		{plain, Options{Timezone: "Mars/Olympus"}, "--timezone|Mars/Olympus"},
		{plain, Options{DateOrder: "dym"}, "--date-order|dym"},
		{plain, Options{Delimiter: `"`}, "--delimiter"},
		{plain, Options{Decimal: ";"}, "--decimal"},
		{plain, Options{Encoding: "morse"}, "--encoding|morse"},
	} {
		_, err := asFile(t, c.text, c.options)
		for want := range strings.SplitSeq(c.want, "|") {
			if !errors.Is(err, ErrInput) || errors.As(err, new(*RowError)) || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want a refusal with %s", c.text, err, want)
			}
		}
	}
	for _, path := range []string{t.TempDir(), t.TempDir() + "/absent"} {
		if _, err := Open(t.Context(), path, Options{}); !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestBadRowsCostOnlyThemselves(t *testing.T) {
	const good = "2024-03-31 04:00,1\n"
	berlin := Options{Timezone: "Europe/Berlin"}
	mended, err := drain(asFile(t, "time,x\n"+good+good+good+good, berlin))
	must(t, err)
	for _, bad := range []string{"2024-02-30 04:00,1", ",1", "Total,1", "2024-03-31 02:30,1", "2024-03-31 04:00,1,5", "2024-03-31 04", `"2024,1`} {
		rows, err := drain(asFile(t, "time,x\n"+good+bad+"\n"+good+good, berlin))
		rowErr, ok := errors.AsType[*RowError](err)
		if !ok || rowErr.Line != 3 || !errors.Is(err, ErrInput) || len(rows) != 3 || rows[2].ID != mended[3].ID {
			t.Errorf("%q: got %v and %s; want line 3 refused, and the rest with their IDs", bad, err, show(rows...))
		}
	}
}

func TestTokensAreDistinct(t *testing.T) {
	rows, err := drain(asFile(t, "a b,a.b,a_b_2,Temp °C,x-1,a b\n1,2,3,4,5,6\n", Options{}))
	must(t, err)
	var got []string
	for _, c := range rows[0].Cells {
		got = append(got, c.Token)
	}
	if want := []string{"a_b", "a_b_3", "a_b_2", "Temp__C", "x-1", "a_b_2_2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNotesAndProgress(t *testing.T) {
	const text = "Date;Time;x\n01.02.2024;10:00;1,234\n01.02.2024;10:01;5 kPa\n"
	r, err := asFile(t, text, Options{})
	_, err = drain(r, err)
	must(t, err)
	want := []string{
		`time from columns "Date" and "Time", taken to be day first (--date-order changes that), UTC`,
		`"1,234" on line 2 is taken to be 1.234 (--decimal changes that)`,
		`"5 kPa" on line 3 is not a plain number, so such cells of column "x" are strings`,
	}
	if got := r.Notes(); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if read, total := r.Progress(); read != total || total != int64(len(text)) {
		t.Errorf("read %d of %d, want all of %d", read, total, len(text))
	}
}

func TestSavingAgainKeepsTheEvents(t *testing.T) {
	spellings := []func(time.Time) string{
		func(at time.Time) string { return strconv.FormatInt(at.Unix(), 10) },
		func(at time.Time) string { return strconv.FormatInt(at.UnixMilli(), 10) },
	}
	for _, layout := range []string{time.RFC3339, "02/01/2006 15:04:05", "1/2/06 3:04:05 PM", "2 Jan 2006 15.04.05"} {
		spellings = append(spellings, func(at time.Time) string { return at.Format(layout) })
	}
	rapid.Check(t, func(rt *rapid.T) {
		spell := spellings[rapid.IntRange(0, len(spellings)-1).Draw(rt, "spelling")]
		delimiter := rapid.SampledFrom([]string{",", ";", "\t"}).Draw(rt, "delimiter")
		mark := rapid.SampledFrom([]string{".", ","}).Draw(rt, "mark")
		end := rapid.SampledFrom([]string{"\n", "\r\n", "\n\n"}).Draw(rt, "line end")
		plain, saved := "time,x\n", "Title"+end+"X"+delimiter+"TIME"+end
		// The last row shows the day, and has no ID to match: it was appended.
		at := time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
		for _, hundredths := range rapid.SliceOfN(rapid.IntRange(-1e6, 1e6), 1, 30).Draw(rt, "values") {
			at = at.Add(time.Duration(rapid.IntRange(0, 40_000).Draw(rt, "step")) * time.Second)
			x := float64(hundredths) / 100
			plain += fmt.Sprintf("%s,%v\n", at.Format(time.DateTime), x)
			saved += `"` + strings.Replace(fmt.Sprintf("%.2f", x), ".", mark, 1) + `"` + delimiter + spell(at) + end
		}
		saved += "0" + delimiter + spell(time.Date(2024, 3, 20, 0, 0, 0, 0, time.UTC)) + end
		want, err := drain(asPipe(t, plain, Options{}))
		got, savedErr := drain(asPipe(t, saved, Options{}))
		same := func(a, b Row) bool { return a.ID == b.ID && a.Time.Equal(b.Time) }
		if err != nil || savedErr != nil || !slices.EqualFunc(got[:len(got)-1], want, same) {
			rt.Fatalf("%q:\ngot  %s, %v\nwant %s, %v", saved, show(got...), savedErr, show(want...), err)
		}
	})
}

func FuzzReader(f *testing.F) {
	f.Add("Date;Time;x;;\n10/03/04;18.00.00;2,6;;\n13/03/04;19.00.00;1.234;;\n", "")
	f.Add("title\n\"#\",\"time, GMT-08:00\",x,x\n1,1706713440,NAN,\xb0\n", "")
	f.Add("year,month,day,x\n2024,1,31,5\n", "year,month,day")
	f.Fuzz(func(t *testing.T, text, timeColumn string) {
		rows, err := drain(asPipe(t, text, Options{TimeColumn: timeColumn}))
		if err != nil && !errors.Is(err, ErrInput) {
			t.Fatalf("%v does not match ErrInput", err)
		}
		for _, row := range rows {
			var data map[string]json.RawMessage
			if err := json.Unmarshal(row.JSON(), &data); err != nil || len(data) != len(row.Cells) {
				t.Fatalf("%s does not hold %d values: %v", row.JSON(), len(row.Cells), err)
			}
		}
	})
}
