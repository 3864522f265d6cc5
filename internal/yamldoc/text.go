package yamldoc

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	xunicode "golang.org/x/text/encoding/unicode"
)

// tidy also replaces the no-break spaces that text copied from a web page has.
var tidy = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "", "\u00A0", " ")

// toText returns the file in UTF-8 with Unix line ends.
func toText(data []byte) (string, error) {
	decoded, err := encodingOf(data).NewDecoder().Bytes(data)
	if err != nil {
		return "", faultAt(1, "the file's encoding is unknown; save it as UTF-8")
	}
	text := tidy.Replace(string(decoded))
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	if i := strings.IndexFunc(text, isControl); i >= 0 {
		r, _ := utf8.DecodeRuneInString(text[i:])
		return "", faultAt(1+strings.Count(text[:i], "\n"), fmt.Sprintf("the file holds the control character %U; save it as plain text in UTF-8", r))
	}
	return text, nil
}

// encodingOf tells UTF-16 with no BOM by the zero byte in its first character,
// as the YAML specification does.
func encodingOf(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), len(data) > 1 && data[0] != 0 && data[1] == 0:
		return xunicode.UTF16(xunicode.LittleEndian, xunicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}), len(data) > 1 && data[0] == 0:
		return xunicode.UTF16(xunicode.BigEndian, xunicode.IgnoreBOM)
	case !utf8.Valid(data):
		return charmap.Windows1252
	}
	return encoding.Nop
}
