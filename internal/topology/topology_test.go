package topology_test

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/topology"
)

func TestRealTopologies(t *testing.T) {
	for name, nodes := range map[string]int{"abilene": 12, "geant": 22, "germany50": 50, "large": 197} {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(testenv.Shared(t, "topologies/"+name+".csv"))
			if err != nil {
				t.Fatal(err)
			}
			var want []topology.Link
			for i, line := range strings.Fields(string(text))[1:] {
				cells := strings.Split(line, ",")
				delay, err := time.ParseDuration(cells[2] + "ms")
				if err != nil {
					t.Fatal(err)
				}
				want = append(want, topology.Link{A: cells[0], B: cells[1], Delay: delay, Line: i + 2})
			}
			got, err := topology.Read(bytes.NewReader(text))
			if err != nil || len(got.Nodes) != nodes || !slices.Equal(got.Links, want) {
				t.Errorf("got %d nodes, %v, %v\nwant %d nodes, %v", len(got.Nodes), got.Links, err, nodes, want)
			}
		})
	}
}

func TestSpellingsAgree(t *testing.T) {
	want := topology.Topology{Nodes: []string{"c", "a", "b"}, Links: []topology.Link{
		{A: "c", B: "a", Delay: 1250 * time.Microsecond, BitsPerSecond: 50_000},
		{A: "a", B: "b", Delay: 20 * time.Millisecond},
	}}
	for _, text := range []string{
		"a,b,delay_ms,mbit\nc,a,1.25,0.05\na,b,20,\n",
		"a,b,delay_ms,mbit\nc,a,1.25,0.05\na,b,20",
		"\ufeffMBIT;Delay (ms);B;A\r\n0,05;1,250;a;c\r\n\r\n0;20;b;a\r\n",
		"Plant\n# draft\na\tb\tdelay_ms\tmbit\tremarks\n\t\tms\tMbit/s\nc\ta\t1.25 ms\t0.05Mbit\tradio\na\tb\t20\t\t\n",
		"a, b, delay_ms, mbit\nc, a, 1.25, 0.05\n# c, b, 1, 1\na, b, 20,\n",
	} {
		got, err := topology.Read(strings.NewReader(text))
		for i := range got.Links {
			got.Links[i].Line = 0
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestCostIsOptional(t *testing.T) {
	got, err := topology.Read(strings.NewReader("a,b,Cost,delay_ms,host\nx,y,10,5,h\ny,z,,5,h\n"))
	if err != nil || got.Links[0].Cost != 10 || got.Links[1].Cost != 0 {
		t.Errorf("got %v, %v; want the costs 10 and 0", got.Links, err)
	}
}

func TestNodesMayBeNumbers(t *testing.T) {
	got, err := topology.Read(strings.NewReader("a,b,delay_ms\n1,02,5\n02,3,5\n"))
	if want := []string{"1", "02", "3"}; err != nil || !slices.Equal(got.Nodes, want) {
		t.Errorf("got %v, %v; want %v", got.Nodes, err, want)
	}
}

func TestRefusals(t *testing.T) {
	const header = "a,b,delay_ms\n"
	for text, want := range map[string]string{
		"":                                        "empty",
		header:                                    "no links",
		"x,y,5\ny,z,5\n":                          "add a header",
		header + "x,x,1\n":                        `line 2: "x" is linked to itself`,
		header + "x,y,1\ny,x,2\n":                 "already linked on line 2",
		header + "x,y,1\nY,z,2\n":                 "line 3: \"Y\" differs only in letter case",
		header + "x,y,-1\n":                       `line 2: delay_ms is "-1"`,
		header + "x,y,NaN\n":                      `line 2: delay_ms is "NaN"`,
		header + "x,y,fast\ny,z,1\n":              `line 2: delay_ms is "fast"`,
		header + "a,c,fast\nc,b,1\n":              `line 2: delay_ms is "fast"`,
		header + "x,y,1e30\n":                     `line 2: delay_ms is "1e30"`,
		header + "x,y,2 s\n":                      `line 2: delay_ms is "2 s"`,
		header + "x,y,\n":                         `line 2: delay_ms is ""`,
		header + ",,s\nx,y,2\n":                   `units gives delay_ms in "s"`,
		header + "x,y,1,5\ny,z,2,5\n":             "line 2: the row has 4 cells, not 3",
		header + "x,,1\n":                         "line 2: a node's name is missing",
		header + "x.1,y,1\n":                      `line 2: "x.1" cannot be a node's name`,
		header + "x,y,\"1,500\"\n":                "may be 1500 or 1.500",
		"a,b\nx,y\n":                              "line 1: the header has no column delay_ms",
		"a,b,dealy_ms\nx,y,1\n":                   "meant to be delay_ms",
		"a,b,delay_ms,mbti\nx,y,1,1\n":            "meant to be mbit",
		"a,b,delay_ms,kbit\nx,y,1,1\n":            "meant to be mbit",
		"a,b,delay_ms,costs\nx,y,1,1\n":           "meant to be cost",
		"a,b,delay_ms,cost\nx,y,1,1.5\n":          `line 2: cost is "1.5"`,
		"a,b,delay_ms,cost\nx,y,1,-1\n":           `line 2: cost is "-1"`,
		"a,b,delay_ms,cost\nx,y,1,1000001\n":      `line 2: cost is "1000001"`,
		"a,b,delay_ms,A\nx,y,1,z\n":               "comes twice",
		"a,b,delay_ms,mbit\nx,y,1,-1\n":           `line 2: mbit is "-1"`,
		"a,b,delay_ms,mbit\nx,y,1,1e-9":           "under one bit a second",
		header + strings.Repeat("n", 64) + ",y,1": "cannot be a node's name",
	} {
		_, err := topology.Read(strings.NewReader(text))
		if !errors.Is(err, topology.ErrInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("a,b,delay_ms,mbit\nx,y,1.5,10\ny,z,2,\n")
	f.Add("sep=;\nB;A;Delay ms\n;;ms\nx;y;1,5\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := topology.Read(strings.NewReader(text))
		if err != nil && !errors.Is(err, topology.ErrInput) {
			t.Fatalf("%v does not match ErrInput", err)
		}
		for _, l := range got.Links {
			if l.A == l.B || l.Delay < 0 || l.Cost < 0 || l.BitsPerSecond < 0 || !slices.Contains(got.Nodes, l.A) || !slices.Contains(got.Nodes, l.B) {
				t.Fatalf("took %+v with nodes %q", l, got.Nodes)
			}
		}
	})
}
