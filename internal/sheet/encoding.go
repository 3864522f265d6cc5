package sheet

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// sniffBytes is how much of the start tells the encoding, or a binary file.
const sniffBytes = 1024

const (
	saveAsCSV  = "save the sheet as CSV"
	exportCSV  = "export the data as CSV"
	unpackFile = "unpack it first"
)

var binaryFormats = []struct{ magic, name, remedy string }{
	{"PK\x03\x04", "an Excel or OpenDocument workbook, or a zip archive", saveAsCSV + ", or unpack the archive"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook", saveAsCSV},
	{"\x1f\x8b", "compressed with gzip", unpackFile},
	{"\x28\xb5\x2f\xfd", "compressed with zstd", unpackFile},
	{"\xfd7zXZ", "compressed with xz", unpackFile},
	{"PAR1\x15", "a Parquet file", exportCSV},
	{"SQLite format 3", "an SQLite database", exportCSV},
	{"%PDF-", "a PDF document", exportCSV},
	{`"TOB1"`, "a binary Campbell table", "convert it to TOA5"},
	{`"TOB3"`, "a binary Campbell table", "convert it to TOA5"},
}

// UTF-32 comes first: its little-endian mark begins with that of UTF-16.
var byteOrderMarks = []struct {
	mark     string
	encoding encoding.Encoding
}{
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	{"\xef\xbb\xbf", encoding.Nop},
}

// sniff picks the encoding from the first bytes. encoding.Nop stands for UTF-8
// or Windows-1252, which each line settles for itself.
func sniff(head []byte, given encoding.Encoding) (encoding.Encoding, error) {
	for _, f := range binaryFormats {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return nil, &Error{Cause: "the file is " + f.name + ", not text", Remedy: f.remedy}
		}
	}
	for _, b := range byteOrderMarks {
		if bytes.HasPrefix(head, []byte(b.mark)) {
			return b.encoding, nil
		}
	}
	if given != nil {
		return given, nil
	}
	found := bareUTF16(head)
	if text, err := found.NewDecoder().Bytes(head); err != nil || isBinary(text) {
		return nil, &Error{Cause: "the file is binary, not text", Remedy: exportCSV, Setting: SetEncoding}
	}
	return found, nil
}

// bareUTF16 finds UTF-16 by the zero byte in each digit and delimiter.
func bareUTF16(head []byte) encoding.Encoding {
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch many := len(head) / 8; {
	case zeros[1] > many && zeros[1] > 4*zeros[0]:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case zeros[0] > many && zeros[0] > 4*zeros[1]:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return encoding.Nop
}

// isBinary looks for control codes, which make up a tenth of random bytes.
// NUL padding, colour codes and DOS's end-of-file mark do occur in logs.
func isBinary(text []byte) bool {
	controls := 0
	for _, b := range text {
		if b < ' ' && bytes.IndexByte([]byte("\x00\t\n\f\r\x1a\x1b"), b) < 0 {
			controls++
		}
	}
	return controls > 1 && controls > len(text)/32
}
