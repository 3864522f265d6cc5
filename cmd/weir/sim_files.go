package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/weir-mesh/weir/internal/sim"
	simscript "github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/topology"
)

// readInput names the file in any error. Its path may be - for stdin.
func readInput(stdin io.Reader, path, remedy string, read func(io.Reader) error) error {
	name, in := "stdin", stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("%w; %s", err, remedy)
		}
		defer file.Close()
		name, in = path, file
	}
	if err := read(in); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func readSimTopology(stdin io.Reader, path string) (t topology.Topology, err error) {
	err = readInput(stdin, path, "give a CSV file with the columns a, b and delay_ms", func(r io.Reader) (err error) {
		if t, err = topology.Read(r); err == nil && len(t.Nodes) > sim.MaxNodes {
			return fmt.Errorf("it has %d nodes, and a mesh has %d at most; give a part of it", len(t.Nodes), sim.MaxNodes)
		}
		return err
	})
	return t, err
}

func readSimScript(stdin io.Reader, path string, t topology.Topology) (s simscript.Script, err error) {
	err = readInput(stdin, path, "give --faults a file with lines such as: 5s crash 20%", func(r io.Reader) (err error) {
		s, err = simscript.Read(r, t)
		return err
	})
	return s, err
}

// checkOutput refuses a path that could not be written, or that is one of the inputs.
func checkOutput(flag, path string, inputs []string) error {
	if path == "" || path == "-" {
		return nil
	}
	present, err := os.Stat(path)
	if err != nil {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("%s: %w; give a file in a directory that exists", flag, err)
		}
		return nil
	}
	if present.IsDir() {
		return fmt.Errorf("%s %s is a directory; give a file", flag, path)
	}
	for _, input := range inputs {
		if read, err := os.Stat(input); err == nil && os.SameFile(read, present) {
			return fmt.Errorf("%s would overwrite the input %s; give another file", flag, input)
		}
	}
	return nil
}

// saveFile does nothing without a path.
func saveFile(flag, path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	if err := os.WriteFile(path, content.Bytes(), 0o666); err != nil {
		return fmt.Errorf("%s: %w; check its permissions and the free space", flag, err)
	}
	return nil
}
