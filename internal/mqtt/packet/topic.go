package packet

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-mesh/weir/internal/subject"
)

// No level of a topic holds a slash, so in a token it spells what a subject
// cannot hold. The dot and the empty level are spelt as nats-server does.
var (
	wholeTokens = map[string]string{"": "/", "*": "/2A", ">": "/3E"}
	wholeLevels = map[string]string{"/": "", "/2A": "*", "/3E": ">"}
	toToken     = strings.NewReplacer(".", "//", " ", "/20")
	toLevel     = strings.NewReplacer("//", ".", "/20", " ")
)

// Subject is that of a topic to publish on.
func Subject(topic string) (string, error) {
	if strings.ContainsAny(topic, "+#") {
		return "", fmt.Errorf("the topic %.200q holds + or #, which only subscribers may use; name one topic", topic)
	}
	return convert(topic)
}

// Patterns are the subjects that a filter stands for. There are two if it ends in /#, which matches its parent too.
func Patterns(filter string) ([]string, error) {
	pattern, err := convert(filter)
	if err != nil {
		return nil, err
	}
	if parent, ok := strings.CutSuffix(pattern, ".>"); ok {
		return []string{pattern, parent}, nil
	}
	return []string{pattern}, nil
}

func convert(topic string) (string, error) {
	switch {
	case topic == "":
		return "", errors.New("the topic is empty; give one such as plant/tank1/level")
	case len(topic) > subject.MaxBytes:
		return "", fmt.Errorf("the topic %.40q… has %d bytes; shorten it to %d", topic, len(topic), subject.MaxBytes)
	case strings.ContainsFunc(topic, unprintable):
		return "", fmt.Errorf("the topic %.200q holds a control character; leave it out", topic)
	}
	levels := strings.Split(topic, "/")
	for i, level := range levels {
		switch {
		case level == "+":
			levels[i] = "*"
		case level == "#" && i == len(levels)-1:
			levels[i] = ">"
		case strings.ContainsAny(level, "+#"):
			return "", fmt.Errorf("the filter %.200q has a misplaced wildcard; + must be a whole level, and # the last one", topic)
		case len(level) <= 1 && wholeTokens[level] != "":
			levels[i] = wholeTokens[level]
		case strings.ContainsAny(level, ". "):
			levels[i] = toToken.Replace(level)
		}
	}
	pattern := strings.Join(levels, ".")
	return pattern, subject.CheckPattern(pattern)
}

// unprintable is true of what MQTT lets a client hang up on.
func unprintable(r rune) bool {
	return unicode.IsControl(r) || r >= 0xfdd0 && unicode.Is(unicode.Noncharacter_Code_Point, r)
}

// Topic undoes Subject. What no level may hold is percent-encoded.
func Topic(name string) string {
	topic := make([]byte, 0, len(name))
	for token := range strings.SplitSeq(name, ".") {
		if level, ok := wholeLevels[token]; ok {
			token = level
		} else if strings.Contains(token, "/") {
			token = toLevel.Replace(token)
		}
		for len(token) > 0 {
			r, size := utf8.DecodeRuneInString(token)
			if r == '/' || r == '+' || r == '#' || r == utf8.RuneError && size == 1 || unprintable(r) {
				for _, b := range []byte(token[:size]) {
					topic = fmt.Appendf(topic, "%%%02X", b)
				}
			} else {
				topic = append(topic, token[:size]...)
			}
			token = token[size:]
		}
		topic = append(topic, '/')
	}
	return string(topic[:len(topic)-1])
}
