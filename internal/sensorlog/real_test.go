package sensorlog

import (
	"encoding/csv"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/testenv"
)

// realLog spells out what the reader has to find for itself.
type realLog struct {
	name            string
	delimiter       rune
	header, data    int // indexes of records
	rowName         int // cells in front that have no name
	timeAt, timeEnd int // the time's columns
	layout          string
	zoneHours, rows int
}

var realLogs = []realLog{
	{"skab-valve1.csv", ';', 0, 1, 0, 0, 1, time.DateTime, 0, 1147},
	{"skab-leak.csv", ';', 0, 1, 0, 0, 1, time.DateTime, 0, 745},
	{"nab-machine-temperature.csv", ',', 0, 1, 0, 0, 1, time.DateTime, 0, 18000},
	{"uci-air-quality.csv", ';', 0, 1, 0, 0, 2, "02/01/2006 15.04.05", 0, 7000},
	{"uci-occupancy.csv", ',', 0, 1, 1, 0, 1, time.DateTime, 0, 2665},
	{"campbell-toa5.dat", ',', 1, 4, 0, 0, 1, time.DateTime, 0, 1272},
	{"hobo-u23.csv", ',', 1, 2, 0, 1, 2, "01/02/06 03:04:05 PM", -8, 1000},
}

func (l realLog) expect(t *testing.T, text string) []string {
	in := csv.NewReader(strings.NewReader(strings.TrimPrefix(text, "\ufeff")))
	in.Comma, in.FieldsPerRecord = l.delimiter, -1
	records, err := in.ReadAll()
	must(t, err)
	var rows []string
	for _, cells := range records[l.data:] {
		cells = cells[l.rowName:]
		at, err := time.ParseInLocation(l.layout, strings.Join(cells[l.timeAt:l.timeEnd], " "), time.FixedZone("", l.zoneHours*3600))
		must(t, err)
		var members []string
		for i, name := range records[l.header] {
			if name == "" || i >= l.timeAt && i < l.timeEnd {
				continue
			}
			value := strings.Replace(cells[i], ",", ".", 1)
			if value == "" || value == "NAN" {
				value = "null"
			} else if _, err := strconv.ParseFloat(value, 64); err != nil {
				value = strconv.Quote(cells[i])
			}
			members = append(members, strconv.Quote(name)+":"+value)
		}
		rows = append(rows, at.UTC().Format(time.RFC3339)+" {"+strings.Join(members, ",")+"}")
	}
	return rows
}

func TestRealLogs(t *testing.T) {
	for _, l := range realLogs {
		for way, open := range openers {
			t.Run(l.name+"/"+way, func(t *testing.T) {
				text, err := os.ReadFile(testenv.Shared(t, "sensors/"+l.name))
				must(t, err)
				rows, err := drain(open(t, string(text), Options{}))
				must(t, err)
				want := l.expect(t, string(text))
				if len(rows) != l.rows || len(want) != l.rows {
					t.Fatalf("got %d rows, want %d (%d expected)", len(rows), l.rows, len(want))
				}
				var ids []string
				for i, row := range rows {
					if got := show(row); got != want[i] || row.Line != l.data+i+1 || len(row.ID) > 20 {
						t.Fatalf("row %d, line %d, ID %s:\ngot  %s\nwant %s", i, row.Line, row.ID, got, want[i])
					}
					ids = append(ids, row.ID)
				}
				if slices.Sort(ids); len(slices.Compact(ids)) != l.rows {
					t.Error("rows share an ID")
				}
			})
		}
	}
}

func BenchmarkRealLog(b *testing.B) {
	path := testenv.Shared(b, "sensors/uci-air-quality.csv")
	for b.Loop() {
		_, err := drain(Open(b.Context(), path, Options{}))
		must(b, err)
	}
	b.ReportMetric(7000*float64(b.N)/b.Elapsed().Seconds(), "rows/s")
}
