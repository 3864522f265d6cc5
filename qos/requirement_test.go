package qos_test

import (
	"errors"
	"maps"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/qos"
)

var publicKey = signing.PublicKey{1, 2, 3}.String()

var flags = map[string]string{
	"max-latency": "50ms", "warn-latency": "20ms", "min-bandwidth": "1Mbit/s", "delivery": "exactly-once", "priority": "0",
	"where": " value > 1", "max-rate": "2.5/s", "max-bandwidth": "64KiB", "every": " 1s ", "deadband": "0.1", "field": "Flow Rate",
	"order": "time", "slack": "2s", "max-age": "1m", "period": "100ms", "min-quality": "0.8", "sources": "2",
	"confidential": "plant/north", "signed-by": publicKey,
}

func require(t rapid.TB, values map[string]string) (r qos.Requirement) {
	t.Helper()
	for name, value := range values {
		if err := r.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func TestAShareRefusesWhatMustSeeEveryEvent(t *testing.T) {
	if err := (qos.Requirement{Share: "jobs.>", Where: "value > 1", Delivery: qos.AtLeastOnce}).Check(); err != nil {
		t.Error(err)
	}
	for _, need := range []qos.Requirement{{MaxRate: 1}, {Sources: 1}, {Order: qos.BySource}, {Deadband: 1}} {
		if need.Share = "jobs"; !errors.Is(need.Check(), qos.ErrMalformed) {
			t.Errorf("%v is accepted", need.Values())
		}
	}
}

func TestRequirementReadsEachFlag(t *testing.T) {
	want := qos.Requirement{
		MaxLatency: 50 * ms, WarnLatency: 20 * ms, MinBandwidth: 125_000, Delivery: qos.ExactlyOnce, Priority: new(0),
		Where: " value > 1", MaxRate: 2.5, MaxBandwidth: 64 << 10, Every: time.Second, Deadband: 0.1, Field: "Flow Rate",
		Order: qos.ByTime, Slack: 2 * time.Second, MaxAge: time.Minute, Period: 100 * ms, MinQuality: qos.OverallQuality(0.8), Sources: 2,
		Confidential: "plant/north", SignedBy: publicKey,
	}
	if got := require(t, flags); !reflect.DeepEqual(got, want) || got.Check() != nil {
		t.Errorf("got %+v, %v\nwant %+v", got, got.Check(), want)
	}
	if got := (qos.Requirement{}).Values(); len(got) != 0 {
		t.Errorf("the zero value requires %v", got)
	}
}

func TestRequirementRefusesAndStaysAsItWas(t *testing.T) {
	for name := range flags {
		refused := map[string][]string{
			"where": {" "}, "field": {" ", strings.Repeat("f", 257)}, "priority": {"", "-1", "10"}, "min-quality": {"", "2"}, "sources": {"0", "101", "1.5"},
			"confidential": badGroups,
			"signed-by":    {"", "ops.pub", publicKey[:51], publicKey + ",", publicKey[:51] + "B", strings.Repeat(publicKey+",", 16) + publicKey},
		}[name]
		if refused == nil {
			refused = []string{"", "0", "-1", "-1s", "NaN", "Inf", "some"}
		}
		for _, value := range refused {
			got := require(t, flags)
			if err := got.Set(name, value); !errors.Is(err, qos.ErrMalformed) || !strings.Contains(err.Error(), name) || !reflect.DeepEqual(got, require(t, flags)) {
				t.Errorf("%s=%q: got %+v, %v", name, value, got, err)
			}
		}
	}
	if err := new(qos.Requirement).Set("colour", "red"); !errors.Is(err, qos.ErrUnsupported) {
		t.Errorf("an unknown name gave %v", err)
	}
}

func TestCheckRefuses(t *testing.T) {
	for want, r := range map[string]qos.Requirement{
		`max-latency is "-1s"`:    {MaxLatency: -time.Second},
		`min-bandwidth is "-1"`:   {MinBandwidth: -1},
		`delivery is "7"`:         {Delivery: 7},
		`priority is "10"`:        {Priority: new(10)},
		`deadband is "NaN"`:       {Deadband: math.NaN()},
		`order is "size"`:         {Order: "size"},
		`sources is "-1"`:         {Sources: -1},
		`max-rate is "0.0000001"`: {MaxRate: 1e-7},
		`confidential is "a b"`:   {Confidential: "a b"},
		"add a deadband":          {Field: "level"},
		"add an order":            {Slack: time.Second},
		"an hour at most":         {Order: qos.BySource, Slack: 2 * time.Hour},
	} {
		if err := r.Check(); !errors.Is(err, qos.ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSignedByTakesEveryKeyAndRepeatsNoSecret(t *testing.T) {
	keys := rapid.SliceOfN(rapid.Map(rapid.SliceOfN(rapid.Byte(), 32, 32), func(b []byte) string { return signing.PublicKey(b).String() }), 1, 16)
	rapid.Check(t, func(t *rapid.T) {
		want := strings.Join(keys.Draw(t, "keys"), ",")
		if got := require(t, map[string]string{"signed-by": want}).SignedBy; got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
	if err := (qos.Requirement{SignedBy: "hunter2"}).Check(); !errors.Is(err, qos.ErrMalformed) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want a refusal without the value", err)
	}
}

func orZero[T any](t *rapid.T, g *rapid.Generator[T]) T {
	var zero T
	return rapid.OneOf(rapid.Just(zero), g).Draw(t, "value")
}

func TestValuesRoundTrip(t *testing.T) {
	duration := rapid.Map(rapid.Int64Range(1, int64(87600*time.Hour)), func(n int64) time.Duration { return time.Duration(n) })
	bytes, positive := rapid.Int64Range(1, 1<<53), rapid.Float64Range(math.SmallestNonzeroFloat64, math.MaxFloat64)
	// A quality is written to six digits.
	figure := rapid.Map(rapid.IntRange(0, 1e6), func(n int) float64 { return float64(n) / 1e6 })
	qualities := rapid.OneOf(rapid.Map(figure, qos.OverallQuality), rapid.Map(figure, func(x float64) qos.Quality { return qos.MeasuredQuality(x, 1) }))
	rapid.Check(t, func(t *rapid.T) {
		want := qos.Requirement{
			MaxLatency: orZero(t, duration), WarnLatency: orZero(t, duration), Every: orZero(t, duration),
			Slack: orZero(t, duration), MaxAge: orZero(t, duration), Period: orZero(t, duration),
			MinBandwidth: orZero(t, bytes), MaxBandwidth: orZero(t, bytes), MaxRate: orZero(t, positive), Deadband: orZero(t, positive),
			Delivery: qos.Delivery(orZero(t, rapid.IntRange(1, 2))), Priority: orZero(t, rapid.Ptr(rapid.IntRange(0, 9), false)),
			Where: orZero(t, rapid.StringMatching(` ?[!-~][ -~]*`)), Field: orZero(t, rapid.StringMatching(`\pL[ .\pL]{0,20}\pL`)),
			Order:      orZero(t, rapid.SampledFrom([]qos.Order{qos.BySource, qos.ByTime})),
			MinQuality: orZero(t, qualities), Sources: orZero(t, rapid.IntRange(1, 100)),
			Confidential: orZero(t, rapid.StringMatching(`[a-z]{1,9}(/[a-z]{1,9}){0,3}`)), SignedBy: orZero(t, rapid.Just(publicKey)),
		}
		if got := require(t, want.Values()); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	})
}

func FuzzSet(f *testing.F) {
	for name, value := range flags {
		f.Add(name, value)
	}
	f.Add("quality", "precision=0.9,completeness=1")
	f.Add("expirytime", "2030-01-02T15:04:05Z")
	f.Fuzz(func(t *testing.T, name, value string) {
		var offer qos.Offer
		var need qos.Requirement
		offerErr, needErr := offer.Set(name, value), need.Set(name, value)
		for _, err := range []error{offerErr, needErr} {
			if err != nil && (!errors.Is(err, qos.ErrMalformed) && !errors.Is(err, qos.ErrUnsupported) || len(err.Error()) > 1000) {
				t.Errorf("the error is long or of no known kind: %v", err)
			}
		}
		if offerErr != nil && offer != (qos.Offer{}) || needErr != nil && need != (qos.Requirement{}) {
			t.Errorf("a refused value left %+v and %+v", offer, need)
		}
		if got := require(t, need.Values()).Values(); !maps.Equal(got, need.Values()) {
			t.Errorf("%v was read back as %v", need.Values(), got)
		}
	})
}
