package sheet_test

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/sheet"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

var options = sheet.Options{RowNames: true, Expected: func(name string) bool { return name == "time" }}

// read gives the names, then each row as "line:cell|cell" or as its error.
func read(in io.Reader) ([]string, error) {
	r, err := sheet.NewReader(in, options)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, c := range r.Columns() {
		names = append(names, c.Name)
	}
	out := []string{strings.Join(names, "|")}
	for {
		record, err := r.Next()
		fault, _ := errors.AsType[*sheet.Error](err)
		switch {
		case errors.Is(err, io.EOF):
			return out, nil
		case fault != nil && fault.OneRow:
			out = append(out, fmt.Sprintf("%d:bad", fault.Line))
		case err != nil:
			return out, err
		default:
			out = append(out, fmt.Sprintf("%d:%s", record.Line, strings.Join(record.Cells, "|")))
		}
	}
}

func TestShapes(t *testing.T) {
	const day = "2024-01-31"
	for _, c := range []struct{ name, text, want string }{
		{"line ends", "x,y\r\n1,2\r3,4\n\n5,6", "x|y 2:1|2 3:3|4 5:5|6"},
		{"commas in names and numbers", "t, C;rh, %\n1,5;2,5\n", "t, C|rh, % 2:1,5|2,5"},
		{"semicolons in text", "n,text\n1,a;b\n2,c;d\n", "n|text 2:1|a;b 3:2|c;d"},
		{"one column of decimal commas", "level\n1,5\n2,5\n", "level 2:1,5 3:2,5"},
		{"aligned with spaces", " x   y\n 1  20\n10   2\n", "x|y 2:1|20 3:10|2"},
		{"sep line", "sep=:\nx:y\n1:2\n", "x|y 3:1|2"},
		{"details above", "Site,Mill\nSerial,12\nGain,4\n\ntime,y\n" + day + ",1\n", "time|y 6:" + day + "|1"},
		{"groups above, units below", "When,What\ntime,y\nUTC,furlongs\n" + day + ",1\n", "time|y 4:" + day + "|1"},
		{"units without times", "flow,level\nl/s,m\n1,2\n", "flow|level 3:1|2"},
		{"numbers as names", "time,400,410\n" + day + ",1,2\n", "time|400|410 2:" + day + "|1|2"},
		{"text alone", "tank,state\nn,open\ns,shut\n", "tank|state 2:n|open 3:s|shut"},
		{"text, then a number", "tank,state\nnorth,open\nsouth,shut\neast,5\n", "tank|state 2:north|open 3:south|shut 4:east|5"},
		{"first row dirty", "time,y\n" + day + ",ERR\n" + day + ",1\n", "time|y 2:" + day + "|ERR 3:" + day + "|1"},
		{"comments", "# a, b\n#,y\n1,2\n# it's \"off\n#N/A,3\n// x\n", "#|y 3:1|2 5:#N/A|3"},
		{"header as a comment", "# x,y\n1,2\n", "x|y 2:1|2"},
		{"joined files", "x,y\n1,2\n\ufeffx,y\n3,4\n", "x|y 2:1|2 4:3|4"},
		{"quotes", "x,y\n1, \"a,\"\"b\"\"\" \n2,\"c\nd\"\n3,5\" pipe\n", "x|y 2:1|a,\"b\" 3:2|c\nd 5:3|5\" pipe"},
		{"line break in a name", "\"x\n(m)\",y\n1,2\n", "x\n(m)|y 3:1|2"},
		{"unclosed quote", "x,y\n1,\"a\n2,\"b\"\n3,\"c\n4,d\n", "x|y 2:bad 3:2|b 4:bad 5:4|d"},
		{"row names", "time,y\n7," + day + ",1\n8," + day + ",2\n", "time|y 2:" + day + "|1 3:" + day + "|2"},
		{"unnamed index", ",x\n0,5\n1,6\n", "x 2:5 3:6"},
		{"trailing delimiters are no row names", "x,y\n1,2,\n3,4,\n", "x|y 2:1|2 3:3|4"},
		{"bare decimal commas are no row names", "n,time,y\n1," + day + ",1,5\n2," + day + ",2,5\n", "n|time|y 2:bad 3:bad"},
		{"cut row", "x,y,z\n1,2,3\n4,5\n6,7,8\n", "x|y|z 2:1|2|3 3:bad 4:6|7|8"},
		{"empty cells left out", "x,y,note\n1,2\n3,4,hi\n5,6\n", "x|y|note 2:1|2| 3:3|4|hi 4:5|6|"},
		{"padding", "x,y\n1,2\n,\n\x00\x00\x00\n\x1a", "x|y 2:1|2"},
	} {
		rows, err := read(strings.NewReader(c.text))
		if got := strings.Join(rows, " "); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestWindows1252LateInTheFile(t *testing.T) {
	rows, err := read(strings.NewReader("x,y\n" + strings.Repeat("1,ok\n", 50_000) + "2,20 \xb0C \x80\n"))
	if want := "50002:2|20 °C €"; err != nil || rows[len(rows)-1] != want {
		t.Errorf("got %q, %v; want %q", rows[len(rows)-1], err, want)
	}
}

// endless repeats one byte for ever.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestRefusals(t *testing.T) {
	for want, in := range map[string]io.Reader{
		"empty":                      strings.NewReader("\n \n"),
		"workbook":                   strings.NewReader("PK\x03\x04\x14\x00"),
		"gzip":                       strings.NewReader("\x1f\x8b\x08\x00"),
		"binary":                     strings.NewReader("\x7fELF\x02\x01\x01\x03\x04"),
		"JSON":                       strings.NewReader(`{"x":1,"y":2}`),
		"HTML":                       strings.NewReader("<!DOCTYPE html>\n"),
		"add a header":               strings.NewReader("2024-01-31,ok,1\n2024-02-01,ok,2\n"),
		"more than 4096 cells":       strings.NewReader(strings.Repeat("x,", sheet.MaxColumns) + "\n"),
		"line 1: the line is longer": endless('x'),
		"line 3: the line is longer": io.MultiReader(strings.NewReader("x,y\n1,2\n"), endless('1')),
	} {
		if _, err := read(in); !errors.Is(err, sheet.ErrInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFailedReadIsNotBadInputAndCutsNoRow(t *testing.T) {
	rows, err := read(io.MultiReader(strings.NewReader("x,y\n1,2\n3,4"), iotest.ErrReader(io.ErrClosedPipe)))
	if want := []string{"x|y", "2:1|2"}; !errors.Is(err, io.ErrClosedPipe) || errors.Is(err, sheet.ErrInput) || !slices.Equal(rows, want) {
		t.Errorf("got %q, %v; want %q and the read's error", rows, err, want)
	}
}

var encodings = []encoding.Encoding{
	unicode.UTF8, unicode.UTF8BOM, charmap.Windows1252,
	unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	unicode.UTF16(unicode.BigEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

func TestTablesSurviveSaving(t *testing.T) {
	number := rapid.StringMatching(`-?[0-9]{1,4}([.,][0-9]{1,4})?`)
	words := rapid.StringMatching(`([a-zé°][a-z ,;|"\n]{0,6}[a-z])?`)
	rapid.Check(t, func(t *rapid.T) {
		want := [][]string{{"time", "level, °C", "remark"}}
		for range rapid.IntRange(1, 20).Draw(t, "rows") {
			want = append(want, []string{"2024-01-31 10:00", number.Draw(t, "number"), words.Draw(t, "words")})
		}
		text := bytes.NewBufferString(rapid.SampledFrom([]string{"", "Report\n\n", "# made, today; by me\n"}).Draw(t, "title"))
		w := csv.NewWriter(text)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "delimiter"), rapid.Bool().Draw(t, "crlf")
		if err := w.WriteAll(want); err != nil {
			t.Fatal(err)
		}
		saved, err := encodings[rapid.IntRange(0, len(encodings)-1).Draw(t, "encoding")].NewEncoder().Bytes(text.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		got, err := read(iotest.OneByteReader(bytes.NewReader(saved)))
		same := func(got string, want []string) bool { return strings.HasSuffix(got, strings.Join(want, "|")) }
		if err != nil || !slices.EqualFunc(got, want, same) {
			t.Fatalf("%q: got %q, %v; want %q", text, got, err, want)
		}
	})
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("Title\nsep=;\nx;y\nm;s\n1,5;\"a\nb\"\r\n# c\n"))
	f.Add([]byte("\xff\xfex\x00,\x00y\x00\n\x001\x00,\x002\x00"))
	f.Add([]byte(",time,y\n1,2024-01-31,\xb0\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		whole, err := read(bytes.NewReader(text))
		if err != nil && !errors.Is(err, sheet.ErrInput) {
			t.Fatalf("%v does not match ErrInput", err)
		}
		if bytewise, _ := read(iotest.OneByteReader(bytes.NewReader(text))); !slices.Equal(whole, bytewise) {
			t.Fatalf("read whole: %q\nbyte by byte: %q", whole, bytewise)
		}
	})
}
