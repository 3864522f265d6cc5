package qos

import (
	"slices"
	"strconv"
	"strings"
)

var dimensions = [...]string{"completeness", "correctness", "timeliness", "consistency", "precision"}

// Quality is information quality, from 0 to 1: one figure, or one for each of
// some of completeness, correctness, timeliness, consistency and precision.
// Its zero value says nothing.
type Quality struct {
	// values has a figure where given has its bit. After the dimensions comes the overall one.
	values [len(dimensions) + 1]float64
	given  uint8
}

const overall = len(dimensions)

// ParseQuality reads "0.9", or a list such as "precision=0.9,completeness=1".
func ParseQuality(text string) (Quality, error) {
	var q Quality
	err := q.set("quality", strings.TrimSpace(text))
	return q, err
}

// OverallQuality is one figure that stands for every dimension. It is held within 0 to 1.
func OverallQuality(figure float64) Quality {
	var q Quality
	q.put(overall, figure)
	return q
}

// MeasuredQuality has the two dimensions that a node can observe.
func MeasuredQuality(completeness, timeliness float64) Quality {
	var q Quality
	q.put(0, completeness)
	q.put(2, timeliness)
	return q
}

func (q *Quality) put(i int, figure float64) {
	if !(figure > 0) { // NaN too
		figure = 0
	}
	q.values[i], q.given = min(figure, 1), q.given|1<<i
}

func (q Quality) has(i int) bool { return q.given&(1<<i) != 0 }

func (q *Quality) set(name, value string) error {
	var read Quality
	for part := range strings.SplitSeq(value, ",") {
		dimension, text, named := strings.Cut(part, "=")
		i := slices.Index(dimensions[:], strings.ToLower(strings.TrimSpace(dimension)))
		if !named && part == value {
			i, text = overall, part
		}
		figure, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if i < 0 || read.has(i) || err != nil || !(figure >= 0 && figure <= 1) {
			return malformed(name, value, "a number from 0 to 1, or a list such as precision=0.9,completeness=1 out of "+strings.Join(dimensions[:], ", "))
		}
		read.put(i, figure)
	}
	*q = read
	return nil
}

// Score is the one figure, or the mean of those given.
func (q Quality) Score() float64 {
	sum, count := 0.0, 0.0
	for i, figure := range q.values {
		if q.has(i) {
			sum, count = sum+figure, count+1
		}
	}
	return sum / max(count, 1)
}

// reaches reports whether q is at least as good as least, in each dimension that least names.
func (q Quality) reaches(least Quality) bool {
	const rounding = 1e-9
	for i, wanted := range least.values {
		figure := q.values[i]
		if i == overall || q.has(overall) {
			figure = q.Score()
		}
		if least.has(i) && figure+rounding < wanted {
			return false
		}
	}
	return true
}

// String is the form that ParseQuality reads, or empty for the zero value.
func (q Quality) String() string {
	var parts []string
	for i, figure := range q.values {
		if text := strconv.FormatFloat(figure, 'g', 6, 64); i == overall && q.has(i) {
			return text
		} else if q.has(i) {
			parts = append(parts, dimensions[i]+"="+text)
		}
	}
	return strings.Join(parts, ",")
}
