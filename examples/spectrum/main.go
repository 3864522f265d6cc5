// Spectrum is a type of operator that turns a vibration sensor's samples into amplitudes by frequency.
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o spectrum.wasm
//	weir operators add spectrum.yaml
//	weir query submit bearing.yaml
package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/weir-mesh/weir/operators/sdk"
)

func init() { sdk.Register(start) }

func main() {}

// params are those of spectrum.yaml, which has their defaults and ranges.
type params struct {
	SampleRate float64 `json:"sample-rate"`
	Window     int     `json:"window"`
	Step       int     `json:"step"`
	Field      string  `json:"field"`
}

type spectrum struct {
	params
	analyser *analyser
	// samples are those of the next window so far, and all of the state.
	samples []float64
}

func start(rawParams, state []byte) (sdk.Operator, error) {
	var s spectrum
	if err := json.Unmarshal(rawParams, &s.params); err != nil {
		return nil, err
	}
	if s.Step == 0 {
		s.Step = s.Window
	}
	switch {
	case s.Window < 4 || s.Window&(s.Window-1) != 0:
		return nil, fmt.Errorf("window is %d, and must be a power of two such as 256", s.Window)
	case s.Step < 0 || s.Step > s.Window:
		return nil, fmt.Errorf("step is %d, and must be from 1 to window, %d", s.Step, s.Window)
	case s.SampleRate <= 0:
		return nil, errors.New("sample-rate must be above 0")
	}
	for ; len(state) >= 8; state = state[8:] {
		s.samples = append(s.samples, math.Float64frombits(binary.LittleEndian.Uint64(state)))
	}
	s.analyser = newAnalyser(s.Window, s.SampleRate)
	return &s, nil
}

func (s *spectrum) Process(e sdk.Event) (outputs [][]byte, err error) {
	samples, err := samplesOf(e.Data, s.Field)
	if err != nil {
		return nil, err
	}
	for s.samples = append(s.samples, samples...); len(s.samples) >= s.Window; s.samples = s.samples[s.Step:] {
		output, err := json.Marshal(s.analyser.analyse(s.samples[:s.Window]))
		if err != nil {
			s.samples = nil // they overflow, and would spoil every later window
			return nil, errors.New("the samples are too large to analyse")
		}
		outputs = append(outputs, output)
	}
	return outputs, nil
}

func (s *spectrum) Save() ([]byte, error) {
	state := make([]byte, 0, 8*len(s.samples))
	for _, sample := range s.samples {
		state = binary.LittleEndian.AppendUint64(state, math.Float64bits(sample))
	}
	return state, nil
}

// samplesOf reads a field that is one number, or a list of them.
func samplesOf(data []byte, field string) ([]float64, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) == nil && len(fields[field]) > 0 {
		list := fields[field]
		if list[0] != '[' {
			list = append(append([]byte{'['}, list...), ']')
		}
		var samples []float64
		if !bytes.Contains(list, []byte("null")) && json.Unmarshal(list, &samples) == nil { // null would be read as 0
			return samples, nil
		}
	}
	return nil, fmt.Errorf("the field %q is neither a number nor a list of numbers", field)
}
