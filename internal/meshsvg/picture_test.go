package meshsvg_test

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/meshsvg"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

type element struct {
	XMLName  xml.Name
	ID       string    `xml:"id,attr"`
	Class    string    `xml:"class,attr"`
	Path     string    `xml:"d,attr"`
	Width    float64   `xml:"width,attr"`
	Height   float64   `xml:"height,attr"`
	X        float64   `xml:"x,attr"`
	Y        float64   `xml:"y,attr"`
	CX       float64   `xml:"cx,attr"`
	CY       float64   `xml:"cy,attr"`
	R        float64   `xml:"r,attr"`
	Title    string    `xml:"title"`
	Text     string    `xml:",chardata"`
	Children []element `xml:",any"`
}

func (e element) group(id string) []element {
	for _, child := range e.Children {
		if child.ID == id {
			return child.Children
		}
	}
	return nil
}

func (e element) ofClass(class string) []element {
	return slices.DeleteFunc(slices.Clone(e.Children), func(child element) bool { return child.Class != class })
}

func render(t rapid.TB, p meshsvg.Picture) []byte {
	var text bytes.Buffer
	if err := meshsvg.Draw(&text, p); err != nil {
		t.Fatal(err)
	}
	return text.Bytes()
}

func draw(t rapid.TB, p meshsvg.Picture) (svg element) {
	if err := xml.Unmarshal(render(t, p), &svg); err != nil {
		t.Fatal(err)
	}
	return svg
}

func placed(positions ...[3]float64) (p meshsvg.Picture) {
	for i, position := range positions {
		p.Nodes = append(p.Nodes, meshsvg.Node{Name: fmt.Sprint("n", i), Position: position, Placed: true})
	}
	return p
}

func scattered(size int, r *rand.Rand) meshsvg.Picture {
	positions := make([][3]float64, size)
	for i := range positions {
		positions[i] = [3]float64{30 * r.Float64(), 20 * r.Float64(), r.Float64()}
	}
	p := placed(positions...)
	for i := range 7 * size {
		p.Links = append(p.Links, meshsvg.Link{A: r.IntN(size), B: r.IntN(size), Virtual: i > size})
	}
	return p
}

func TestEachStateHasItsMarkAndTooltip(t *testing.T) {
	p := placed([3]float64{}, [3]float64{5}, [3]float64{0, 3}, [3]float64{math.NaN()})
	p.Nodes[0].Note, p.Nodes[1].Down = "hub", true
	p.Links = []meshsvg.Link{{A: 0, B: 1, Cut: true}, {A: 0, B: 2, Note: "3 ms"}, {A: 1, B: 2, Virtual: true}, {A: 2, B: 3}}
	svg := draw(t, p)
	var got []string
	for _, e := range slices.Concat(svg.group("links"), svg.group("nodes")) {
		got = append(got, e.XMLName.Local+"|"+e.Class+"|"+e.Title)
	}
	want := []string{
		"path|link virtual|n1 – n2, virtual", "path|link|n0 – n2\n3 ms", "path|link loose|n2 – n3",
		"path|link cut|n0 – n1, cut", "path|gap|n0 – n1, cut",
		"circle|node|n0\nhub", "path|node down|n1, down", "circle|node|n2", "circle|node unplaced|n3, not placed",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if got, want := svg.ofClass("aside")[0].Text, "4 nodes (1 down), 3 links (1 cut), 1 virtual link"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, class := range []string{"node", "node down", "node unplaced", "link", "link cut", "link virtual"} {
		if len(element{Children: svg.group("legend")}.ofClass(class)) != 1 {
			t.Errorf("the legend lacks %q", class)
		}
	}
	if got := len(svg.ofClass("label")); got != len(p.Nodes) {
		t.Errorf("got %d labels, want %d", got, len(p.Nodes))
	}
}

func TestScaleBarMeasuresATiltedPlane(t *testing.T) {
	flat := [][2]float64{{0, 0}, {9, 1}, {4, 6}, {-3, 2}, {7, -4}}
	for _, unit := range []float64{1e-5, 0.3, 1, 7000} {
		var positions [][3]float64
		for _, p := range flat {
			u, v := p[0]*unit/3, p[1]*unit/3
			positions = append(positions, [3]float64{50 + u + 2*v, 2*u + v, 2*u - 2*v})
		}
		svg := draw(t, placed(positions...))
		bar, caption, nodes := svg.group("scale")[0].Path, svg.group("scale")[1].Text, svg.group("nodes")
		pixels, _ := strconv.ParseFloat(bar[strings.Index(bar, "h")+1:strings.LastIndex(bar, "v")], 64)
		ms, _ := strconv.ParseFloat(strings.TrimSuffix(caption, " ms"), 64)
		if !slices.Contains([]string{"1", "2", "5"}, strings.Trim(caption, "0. ms")) {
			t.Errorf("got the scale %q, want a round one", caption)
		}
		for i, a := range nodes {
			for j, b := range nodes[:i] {
				got := math.Hypot(a.CX-b.CX, a.CY-b.CY) / pixels * ms
				if want := unit * math.Hypot(flat[i][0]-flat[j][0], flat[i][1]-flat[j][1]); !(math.Abs(got/want-1) < 0.01) {
					t.Errorf("n%d to n%d: got %g ms, want %g", i, j, got, want)
				}
			}
		}
	}
}

func TestALineIsDrawnLevel(t *testing.T) {
	nodes := draw(t, placed([3]float64{}, [3]float64{1, -1, 1}, [3]float64{3, -3, 3})).group("nodes")
	if nodes[0].CY != nodes[1].CY || nodes[1].CY != nodes[2].CY {
		t.Errorf("got %v, want them level", nodes)
	}
}

func TestNodesAndLabelsAreOnThePageAndApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		p := scattered(rapid.IntRange(0, 200).Draw(t, "size"), r)
		oddShare := rapid.SampledFrom([]float64{0, 0.3, 1}).Draw(t, "odd share")
		odd := rapid.SampledFrom([]float64{0, 1e-300, 1e9, -1e300, math.Inf(1), math.NaN()}).Draw(t, "odd")
		for i := range p.Nodes {
			p.Nodes[i].Name += strings.Repeat("x", r.IntN(20)*r.IntN(2))
			if r.Float64() < oddShare {
				p.Nodes[i].Position, p.Nodes[i].Placed = [3]float64{odd, odd, odd}, r.IntN(9) > 0
			}
		}
		svg := draw(t, p)
		var boxes [][4]float64
		for _, e := range svg.group("nodes") {
			boxes = append(boxes, [4]float64{e.CX - e.R, e.CY - e.R, e.CX + e.R, e.CY + e.R})
		}
		if len(boxes) != len(p.Nodes) {
			t.Fatalf("got %d nodes, want %d", len(boxes), len(p.Nodes))
		}
		for _, e := range svg.ofClass("label") {
			half := 3.3 * float64(len(e.Text))
			boxes = append(boxes, [4]float64{e.X - half, e.Y - 9, e.X + half, e.Y + 2})
		}
		for i, a := range boxes {
			if onPage := a[0] >= 0 && a[1] >= 0 && a[2] <= svg.Width && a[3] <= svg.Height; !onPage {
				t.Fatalf("%v is off a page of %g by %g", a, svg.Width, svg.Height)
			}
			for _, b := range boxes[:i] {
				if a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3] {
					t.Fatalf("%v overlaps %v", a, b)
				}
			}
		}
	})
}

func TestTextStaysText(t *testing.T) {
	for text, want := range map[string]string{
		`</title><script/>&"'`: `</title><script/>&"'`,
		"]]><!-- %s 東京":        "]]><!-- %s 東京",
		"a\x00b\xffc":          "a\ufffdb\ufffdc",
	} {
		p := placed([3]float64{}, [3]float64{1})
		p.Title, p.Nodes[0].Name, p.Nodes[0].Note, p.Links = text, text, text, []meshsvg.Link{{A: 0, B: 1, Note: text}}
		svg := draw(t, p)
		got := []string{svg.Title, svg.ofClass("heading")[0].Text, svg.ofClass("label")[0].Text, svg.group("nodes")[0].Title, svg.group("links")[0].Title}
		if want := []string{want, want, want, want + "\n" + want, want + " – n1\n" + want}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLongNameIsWholeInItsTooltip(t *testing.T) {
	name := strings.Repeat("é", 63)
	svg := draw(t, meshsvg.Picture{Nodes: []meshsvg.Node{{Name: name, Placed: true}}})
	if label, title := svg.ofClass("label")[0].Text, svg.group("nodes")[0].Title; label != strings.Repeat("é", 22)+"…" || title != name {
		t.Errorf("got the label %q and the tooltip %q", label, title)
	}
}

func TestSamePictureGivesSameBytes(t *testing.T) {
	p := scattered(1000, rand.New(rand.NewPCG(1, 0)))
	if !bytes.Equal(render(t, p), render(t, p)) {
		t.Error("two drawings differ")
	}
}

func TestFailures(t *testing.T) {
	p := placed([3]float64{})
	r, w := io.Pipe()
	r.Close()
	if err := meshsvg.Draw(w, p); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want %v", err, io.ErrClosedPipe)
	}
	for _, link := range []meshsvg.Link{{A: -1}, {B: 1}} {
		p.Links = []meshsvg.Link{link}
		var text bytes.Buffer
		if err := meshsvg.Draw(&text, p); err == nil || !strings.Contains(err.Error(), "give indices into Nodes") || text.Len() > 0 {
			t.Errorf("%+v: got %v and %d bytes, want a refusal and none", link, err, text.Len())
		}
	}
}

func BenchmarkDraw(b *testing.B) {
	for name, p := range map[string]meshsvg.Picture{
		"1000 scattered":   scattered(1000, rand.New(rand.NewPCG(1, 0))),
		"16384 coincident": placed(make([][3]float64, 16384)...),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				render(b, p)
			}
		})
	}
}
