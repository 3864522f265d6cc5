package main

import (
	"math"
	"math/bits"
	"math/cmplx"
)

// result describes one window, with its mean taken out.
type result struct {
	RMS float32 `json:"rms"`
	// Peak is the greatest of the amplitudes, and PeakHz its frequency.
	Peak   float32 `json:"peak"`
	PeakHz float64 `json:"peak_hz"`
	// Amplitudes are for 0 Hz, BinHz and so on, up to half the sample rate. A sine wave at one of those shows its own.
	BinHz      float64   `json:"bin_hz"`
	Amplitudes []float32 `json:"amplitudes"`
}

// analyser is for windows of one size, a power of two.
type analyser struct {
	binHz float64
	// roots are e^(-2πik/n), and bins is scratch.
	roots, bins []complex128
}

func newAnalyser(n int, sampleRate float64) *analyser {
	a := &analyser{binHz: sampleRate / float64(n), roots: make([]complex128, n), bins: make([]complex128, n)}
	for k := range n {
		a.roots[k] = cmplx.Rect(1, -2*math.Pi*float64(k)/float64(n))
	}
	return a
}

func (a *analyser) analyse(samples []float64) result {
	n := len(samples)
	var mean, squares float64
	for _, sample := range samples {
		mean += sample / float64(n)
	}
	for i, sample := range samples {
		sample -= mean
		squares += sample * sample
		hann := (1 - real(a.roots[i])) / 2
		a.bins[bits.Reverse(uint(i))>>bits.LeadingZeros(uint(n-1))] = complex(sample*hann, 0)
	}
	a.transform()

	r := result{RMS: float32(math.Sqrt(squares / float64(n))), BinHz: a.binHz, Amplitudes: make([]float32, n/2+1)}
	for k := range r.Amplitudes {
		// The Hann window halves a wave, and all but the two outer bins share it with their mirror image.
		scale := 4 / float64(n)
		if k == 0 || k == n/2 {
			scale /= 2
		}
		if r.Amplitudes[k] = float32(cmplx.Abs(a.bins[k]) * scale); r.Amplitudes[k] > r.Peak {
			r.Peak, r.PeakHz = r.Amplitudes[k], float64(k)*a.binHz
		}
	}
	return r
}

// transform is the radix-2 FFT of bins, which are in bit-reversed order.
func (a *analyser) transform() {
	n := len(a.bins)
	for half := 1; half < n; half *= 2 {
		stride := n / (2 * half)
		for first := 0; first < n; first += 2 * half {
			for k := range half {
				even, odd := a.bins[first+k], a.bins[first+half+k]*a.roots[k*stride]
				a.bins[first+k], a.bins[first+half+k] = even+odd, even-odd
			}
		}
	}
}
