//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

// figure is a measured value. It is never for a time that did not come, which JSON shows as null.
type figure float64

var never = figure(math.Inf(1))

func (f figure) MarshalJSON() ([]byte, error) {
	if f == never {
		return []byte("null"), nil
	}
	return json.Marshal(math.Round(float64(f)*1000) / 1000)
}

func (f *figure) UnmarshalJSON(text []byte) error {
	*f = never // null leaves it
	return json.Unmarshal(text, (*float64)(f))
}

// percentile goes by nearest rank. That of nothing is never.
func percentile(values []figure, percent float64) figure {
	if len(values) == 0 {
		return never
	}
	rank := int(math.Ceil(percent * float64(len(values)) / 100))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// figures are keyed by a name that ends in their unit.
type figures map[string]figure

// alarm is one alarm's fate. At counts seconds from the start of the load.
type alarm struct {
	At figure `json:"at_s"`
	MS figure `json:"ms"`
	// Queued marks one that never came, but stood in a backlog that outlasted the wait.
	Queued bool `json:"queued,omitempty"`
}

// result is one run's row of a table. It has figures, or says why not.
type result struct {
	Table   string  `json:"table"`
	System  string  `json:"system"`
	Skipped string  `json:"skipped,omitempty"`
	Failed  string  `json:"failed,omitempty"`
	Figures figures `json:"figures,omitempty"`
	Alarms  []alarm `json:"alarms,omitempty"`
}

func (r result) sameRow(other result) bool { return r.Table == other.Table && r.System == other.System }

// line is a line of --json. One of its members is set.
type line struct {
	Setting *setting `json:"setting,omitempty"`
	Result  *result  `json:"result,omitempty"`
}

// record is all that has been measured.
type record struct {
	settings []setting
	results  []result
}

func (r *record) add(l line) {
	if l.Setting != nil && !slices.Contains(r.settings, *l.Setting) {
		r.settings = append(r.settings, *l.Setting)
	}
	if l.Result != nil {
		r.results = append(r.results, *l.Result)
	}
}

// merge passes on what the files hold. A row, with all its repeats, comes from the last file that has it.
func merge(paths []string, keep func(line)) error {
	var all record
	for _, path := range paths {
		next, err := readRecord(path)
		if err != nil {
			return fmt.Errorf("%w: --from %s: %w; give a file that --json wrote", errUsage, path, err)
		}
		all.results = slices.DeleteFunc(all.results, func(r result) bool { return slices.ContainsFunc(next.results, r.sameRow) })
		all.results, all.settings = append(all.results, next.results...), append(all.settings, next.settings...)
	}
	for _, s := range all.settings {
		keep(line{Setting: &s})
	}
	for _, r := range all.results {
		keep(line{Result: &r})
	}
	return nil
}

func readRecord(path string) (r record, err error) {
	file, err := os.Open(path)
	if err != nil {
		return r, err
	}
	defer file.Close()
	for n, in := 1, json.NewDecoder(file); ; n++ {
		var l line
		switch err := in.Decode(&l); {
		case errors.Is(err, io.EOF) && len(r.results) == 0:
			return r, errors.New("it holds no result")
		case errors.Is(err, io.EOF):
			return r, nil
		case err != nil:
			return r, fmt.Errorf("value %d: %w", n, err)
		case l == line{}:
			return r, fmt.Errorf("value %d is neither a setting nor a result", n)
		case l.Result != nil && tableNamed(l.Result.Table).name == "":
			return r, fmt.Errorf("value %d is of the unknown table %q", n, l.Result.Table)
		case l.Result != nil && !slices.ContainsFunc(systems, func(s system) bool { return s.name() == l.Result.System }):
			return r, fmt.Errorf("value %d is of the unknown system %q", n, l.Result.System)
		}
		r.add(l)
	}
}

// row is one system's runs of one table.
type row struct {
	system system
	runs   []result
}

// rows are in the order of systems.
func (r record) rows(table string) (found rows) {
	for _, s := range systems {
		next := row{system: s}
		for _, run := range r.results {
			if run.Table == table && run.System == s.name() {
				next.runs = append(next.runs, run)
			}
		}
		if len(next.runs) > 0 {
			found = append(found, next)
		}
	}
	return found
}

func (r row) values(key string) (values []figure) {
	for _, run := range r.runs {
		if v, ok := run.Figures[key]; ok {
			values = append(values, v)
		}
	}
	return values
}

func (r row) median(key string) figure { return percentile(r.values(key), 50) }

func (r row) measured() bool {
	return slices.ContainsFunc(r.runs, func(run result) bool { return len(run.Figures) > 0 })
}

type rows []row

// of keeps the measured rows of the systems that match.
func (all rows) of(match func(system) bool) rows {
	return slices.DeleteFunc(slices.Clone(all), func(r row) bool { return !r.measured() || !match(r.system) })
}
