// Probe is a module that does what each event's subject says.
package main

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/operators/sdk"
)

type probe struct {
	params, state []byte
	kept          [][]byte
}

func init() {
	sdk.Register(func(params, state []byte) (sdk.Operator, error) {
		if string(params) == "null" {
			return nil, errors.New("no parameters")
		}
		return &probe{params: params, state: state}, nil
	})
}

func main() {}

func (p *probe) Save() ([]byte, error) { return p.state, nil }

func (p *probe) Process(e sdk.Event) ([][]byte, error) {
	quoted := func(text string) []byte { return strconv.AppendQuote(nil, text) }
	switch e.Subject {
	case "echo":
		p.state = append(p.state, e.Data...)
		return [][]byte{p.params, e.Data, quoted(strconv.Itoa(e.Port) + " " + e.Time.Format(time.RFC3339Nano))}, nil
	case "look":
		_, err := os.ReadDir(".")
		time.Sleep(time.Hour)
		runtime.GC()
		return [][]byte{quoted(strconv.FormatBool(err == nil) + " " + strconv.Itoa(len(os.Environ())+len(os.Args)) + " " + time.Now().UTC().Format(time.DateOnly))}, nil
	case "panic":
		println("some debugging")
		return [][]byte{p.kept[e.Port]}, nil
	case "eat":
		for {
			p.kept = append(p.kept, make([]byte, 1<<20))
		}
	case "loop":
		for {
		}
	}
	return nil, errors.New("no such\norder")
}
