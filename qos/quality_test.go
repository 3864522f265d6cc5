package qos_test

import (
	"errors"
	"math"
	"testing"

	"github.com/weir-mesh/weir/qos"
)

func quality(t *testing.T, text string) qos.Quality {
	t.Helper()
	q, err := qos.ParseQuality(text)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func TestQualityScoresAndPrints(t *testing.T) {
	for _, c := range []struct {
		quality qos.Quality
		score   float64
		text    string
	}{
		{qos.Quality{}, 0, ""},
		{quality(t, "0"), 0, "0"},
		{quality(t, " .9 "), 0.9, "0.9"},
		{quality(t, "Precision = 0.5, completeness=1"), 0.75, "completeness=1,precision=0.5"},
		{qos.MeasuredQuality(1, 0.25), 0.625, "completeness=1,timeliness=0.25"},
		{qos.OverallQuality(7), 1, "1"},
		{qos.OverallQuality(-1), 0, "0"},
		{qos.OverallQuality(math.NaN()), 0, "0"},
	} {
		if c.quality.Score() != c.score || c.quality.String() != c.text {
			t.Errorf("got %v and %q, want %v and %q", c.quality.Score(), c.quality, c.score, c.text)
		}
	}
}

func TestParseQualityRefuses(t *testing.T) {
	for _, text := range []string{
		"", "1.5", "-0.1", "NaN", "high", "0,9", "90%", "=1", "precision", "precision=", "precison=0.9",
		"precision=2", "precision=1,", "precision=1,precision=1", "0.9,precision=1",
	} {
		if got, err := qos.ParseQuality(text); !errors.Is(err, qos.ErrMalformed) || got != (qos.Quality{}) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestMinQualityHoldsInEachDimensionThatItNames(t *testing.T) {
	for _, c := range []struct {
		offered, least string
		want           qos.State
	}{
		{"0.9", "precision=0.9,timeliness=0.5", qos.Delivering},
		{"0.8", "precision=0.9", qos.Rejected},
		{"precision=0.1,completeness=0.7", "0.4", qos.Delivering}, // in floating point, their mean is just under
		{"precision=0.1,completeness=0.7", "0.41", qos.Rejected},
		{"precision=0.9,completeness=0", "precision=0.9", qos.Delivering},
		{"precision=0.8,completeness=1", "precision=0.9", qos.Rejected},
		{"completeness=1", "precision=0.1", qos.Rejected},
	} {
		got := qos.RulePS(qos.Offer{Quality: quality(t, c.offered)}, qos.Requirement{MinQuality: quality(t, c.least)}, path, qos.Facts{})
		if got.State != c.want {
			t.Errorf("%s against %s is %v, want %v", c.offered, c.least, got.State, c.want)
		}
	}
}
