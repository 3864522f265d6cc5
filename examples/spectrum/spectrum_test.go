package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/operators/sdk"
)

func mustStart(t *testing.T, window, step int, state []byte) sdk.Operator {
	t.Helper()
	op, err := start(fmt.Appendf(nil, `{"sample-rate":1024,"window":%d,"step":%d,"field":"value"}`, window, step), state)
	if err != nil {
		t.Fatal(err)
	}
	return op
}

func feed(t *testing.T, op sdk.Operator, samples []float64) []result {
	t.Helper()
	data, _ := json.Marshal(map[string][]float64{"value": samples})
	outputs, err := op.Process(sdk.Event{Data: data})
	if err != nil {
		t.Fatal(err)
	}
	results := make([]result, len(outputs))
	for i, output := range outputs {
		if err := json.Unmarshal(output, &results[i]); err != nil {
			t.Fatal(err)
		}
	}
	return results
}

func noise(n int) []float64 {
	random, samples := rand.New(rand.NewPCG(1, 2)), make([]float64, n)
	for i := range samples {
		samples[i] = 9.81 + random.NormFloat64()
	}
	return samples
}

func TestSineWaveShowsItsOwnAmplitudeAndFrequency(t *testing.T) {
	samples := make([]float64, 256)
	for i := range samples {
		samples[i] = 9.81 + 3*math.Sin(2*math.Pi*120*float64(i)/1024+1)
	}
	got := feed(t, mustStart(t, 256, 0, nil), samples)[0]
	if got.PeakHz != 120 || math.Abs(float64(got.Peak)-3) > 1e-5 || math.Abs(float64(got.RMS)-3/math.Sqrt2) > 1e-5 {
		t.Errorf("got a peak of %v at %v Hz and an RMS of %v, want 3 at 120 Hz and 2.1213", got.Peak, got.PeakHz, got.RMS)
	}
}

func TestAmplitudesMatchTheDefinitionOfTheTransform(t *testing.T) {
	for _, n := range []int{4, 64, 512} {
		samples, mean := noise(n), 0.0
		for _, x := range samples {
			mean += x
		}
		mean /= float64(n)
		for k, got := range feed(t, mustStart(t, n, 0, nil), samples)[0].Amplitudes {
			var re, im, gain float64
			for i, x := range samples {
				weight := math.Pow(math.Sin(math.Pi*float64(i)/float64(n)), 2)
				sin, cos := math.Sincos(2 * math.Pi * float64(k*i) / float64(n))
				re, im, gain = re+(x-mean)*weight*cos, im+(x-mean)*weight*sin, gain+weight
			}
			want := math.Hypot(re, im) / gain
			if k != 0 && k != n/2 {
				want *= 2
			}
			if math.Abs(float64(got)-want) > 1e-6 {
				t.Fatalf("bin %d of %d: got %v, want %v", k, n, got, want)
			}
		}
	}
}

func TestRestartingFromTheStateChangesNothing(t *testing.T) {
	samples := noise(100)
	want := feed(t, mustStart(t, 16, 4, nil), samples)
	var got []result
	var state []byte
	for i := range samples {
		op := mustStart(t, 16, 4, state)
		got = append(got, feed(t, op, samples[i:i+1])...)
		state, _ = op.Save()
	}
	if len(want) != 22 || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %d spectra, which differ from the %d of one run; want 22", len(got), len(want))
	}
}

func TestBadEventsAndParametersAreRefused(t *testing.T) {
	op := mustStart(t, 4, 0, nil)
	for _, data := range []string{`"text"`, `{}`, `{"value":null}`, `{"value":"3"}`, `{"value":[1,null]}`, `{"value":[1e308,-1e308,1e308,0]}`} {
		if _, err := op.Process(sdk.Event{Data: []byte(data)}); err == nil {
			t.Errorf("%s was taken", data)
		}
	}
	if got := feed(t, op, noise(4)); len(got) != 1 {
		t.Errorf("got %d spectra after the bad events, want 1", len(got))
	}
	if _, err := start([]byte(`{"sample-rate":1,"window":100}`), nil); err == nil || !strings.Contains(err.Error(), "power of two") {
		t.Errorf("a window of 100: got %v", err)
	}
}
