type: spectrum
version: 1.0.0
summary: Finds the frequencies in a vibration signal.
module: spectrum.wasm
inputs: [samples]
output: '{"rms","peak","peak_hz","bin_hz","amplitudes"} for each window'
parameters:
  sample-rate: {kind: number, min: 0.001, required: true, summary: samples a second}
  window: {kind: count, min: 4, max: 16384, default: 1024, summary: "samples in each spectrum, a power of two"}
  step: {kind: count, min: 0, max: 16384, default: 0, summary: "samples from one window to the next, or 0 for no overlap"}
  field: {kind: text, default: value, summary: "the field with a sample, or a list of them"}
presets:
  quick: {window: 256}
  fine: {window: 8192, step: 4096}
limits: {memory: 64MiB, timeout: 2s}
