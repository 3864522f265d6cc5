// Counter is the least operator that keeps state. docs/modules.md says how to build and add it.
package main

import (
	"strconv"

	"github.com/weir-mesh/weir/operators/sdk"
)

type counter struct{ n int }

func (c *counter) Process(sdk.Event) ([][]byte, error) {
	c.n++
	return [][]byte{[]byte(`{"value":` + strconv.Itoa(c.n) + `}`)}, nil
}

func (c *counter) Save() ([]byte, error) { return []byte(strconv.Itoa(c.n)), nil }

func init() {
	sdk.Register(func(_, state []byte) (sdk.Operator, error) {
		n, _ := strconv.Atoi(string(state)) // empty at first
		return &counter{n}, nil
	})
}

func main() {}
