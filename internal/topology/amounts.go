package topology

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/sheet"
)

// quantity describes a numeric column.
type quantity struct {
	name    string
	units   []string // the spellings of its unit, in lower case
	largest float64
	remedy  string
}

var (
	delayMs = quantity{"delay_ms", []string{"ms"}, 3_600_000, "give the one-way delay in milliseconds, from 0 to 3600000"}
	mbit    = quantity{
		"mbit", []string{"mbit/s", "mbit", "mbps"}, 1e9,
		"give the rate in Mbit/s, from 0.000001 to 1e9, or leave it empty for no limit",
	}
	cost = quantity{"cost", nil, 1_000_000, "give a whole number from 0 to 1000000, or leave it empty for 0"}
)

// bare returns cell without the quantity's unit.
func (q quantity) bare(cell string) string {
	for _, unit := range q.units {
		if n := len(cell) - len(unit); n >= 0 && strings.EqualFold(cell[n:], unit) {
			return strings.TrimSpace(cell[:n])
		}
	}
	return cell
}

// amounts reads the numeric cells of a table.
type amounts struct {
	at       columns
	columns  []sheet.Column
	decimals *sheet.Decimals
}

func newAmounts(table *sheet.Reader, at columns, records []sheet.Record) amounts {
	decimals := sheet.NewDecimals(table, 0)
	for _, record := range records {
		decimals.Observe(record.Line, at.delay, delayMs.bare(record.Cells[at.delay]))
		if at.mbit >= 0 {
			decimals.Observe(record.Line, at.mbit, mbit.bare(record.Cells[at.mbit]))
		}
		if at.cost >= 0 {
			decimals.Observe(record.Line, at.cost, record.Cells[at.cost])
		}
	}
	return amounts{at, table.Columns(), decimals}
}

func (a amounts) delay(record sheet.Record) (time.Duration, error) {
	ms, err := a.read(record, a.at.delay, delayMs)
	return time.Duration(math.Round(ms * float64(time.Millisecond))), err
}

func (a amounts) bitsPerSecond(record sheet.Record) (int64, error) {
	if a.at.mbit < 0 || record.Cells[a.at.mbit] == "" {
		return 0, nil
	}
	rate, err := a.read(record, a.at.mbit, mbit)
	bits := int64(math.Round(rate * 1e6))
	if bits == 0 && rate > 0 {
		return 0, refuse(record.Line, "mbit is "+sheet.Quote(record.Cells[a.at.mbit])+", under one bit a second", mbit.remedy)
	}
	return bits, err
}

func (a amounts) cost(record sheet.Record) (int64, error) {
	if a.at.cost < 0 || record.Cells[a.at.cost] == "" {
		return 0, nil
	}
	value, err := a.read(record, a.at.cost, cost)
	if value != math.Trunc(value) {
		return 0, refuse(record.Line, "cost is "+sheet.Quote(record.Cells[a.at.cost]), cost.remedy)
	}
	return int64(value), err
}

func (a amounts) read(record sheet.Record, column int, q quantity) (float64, error) {
	if unit := a.columns[column].Unit; q.bare(strings.Trim(unit, "()[]-")) != "" {
		return 0, refuse(record.Line, fmt.Sprintf("the row of units gives %s in %s", q.name, sheet.Quote(unit)), q.remedy)
	}
	cell := record.Cells[column]
	number, err := a.decimals.Number(record.Line, column, q.bare(cell))
	if err != nil {
		return 0, err
	}
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || value < 0 || value > q.largest {
		return 0, refuse(record.Line, q.name+" is "+sheet.Quote(cell), q.remedy)
	}
	return value, nil
}
