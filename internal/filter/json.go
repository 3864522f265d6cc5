package filter

import (
	"encoding/json"
	"errors"
	"fmt"
)

var (
	errNoData      = errors.New("the event has no data")
	errNotJSON     = errors.New("the data is not JSON")
	errHugeNumber  = errors.New("the data holds a number beyond 1.8e308")
	errDeepData    = fmt.Errorf("the data is nested more than %d deep", maxDataDepth)
	errManyValues  = fmt.Errorf("the data holds over %d values, the most that an expression reads", maxDataValues)
	errLargeBody   = fmt.Errorf("the data is over %d KiB, the most that an expression reads", maxBodyBytes>>10)
	errLargeHeader = fmt.Errorf("the headers are over %d KiB, the most that an expression reads", maxHeaderBytes>>10)
)

// parseJSON puts the items in room, if they fit.
func parseJSON(body []byte, room []value) (value, error) {
	switch {
	case len(body) == 0:
		return value{}, errNoData
	case len(body) > maxBodyBytes:
		return value{}, errLargeBody
	case !json.Valid(body):
		return value{}, errNotJSON
	}
	items := int(min(count(body, ",[{"), maxDataValues))
	if items > len(room) {
		room = make([]value, items)
	}
	s := splitter{rest: string(body), room: room[:items]}
	v := s.value(0)
	return v, s.err
}

// splitter takes apart text that is known to be JSON. Its values share the text.
type splitter struct {
	rest string
	// room holds every item in one allocation. Those of containers that are
	// still open fill it from the front; closing one moves its items to the
	// back, and cuts that part off.
	room []value
	open int
	err  error
}

// peek skips to the next value or closing bracket.
func (s *splitter) peek() byte {
	for s.rest[0] <= ' ' || s.rest[0] == ',' || s.rest[0] == ':' {
		s.rest = s.rest[1:]
	}
	return s.rest[0]
}

func (s *splitter) take(n int) (taken string) {
	taken, s.rest = s.rest[:n], s.rest[n:]
	return taken
}

func (s *splitter) value(depth int) value {
	switch s.peek() {
	case '{':
		return s.container(object, depth+1)
	case '[':
		return s.container(list, depth+1)
	case '"':
		return textOf(s.text())
	}
	end := 0
	for end < len(s.rest) && s.rest[end] > ' ' && s.rest[end] != ',' && s.rest[end] != ']' && s.rest[end] != '}' {
		end++
	}
	switch word := s.take(end); word {
	case "null":
		return value{}
	case "true", "false":
		return booleanOf(word == "true")
	default:
		v, ok := parseNumber(word)
		if !ok {
			s.err = errHugeNumber
		}
		return v
	}
}

func (s *splitter) container(k kind, depth int) value {
	if depth > maxDataDepth {
		s.err = errDeepData
		return value{}
	}
	first := s.open
	for s.take(1); s.peek() != '}' && s.peek() != ']'; {
		var key string
		if k == object {
			key = s.text()
		}
		item := s.value(depth)
		if s.err == nil && s.open == len(s.room) {
			s.err = errManyValues
		}
		if s.err != nil {
			return value{}
		}
		item.key = key
		s.room[s.open] = item
		s.open++
	}
	s.take(1)
	back := len(s.room) - (s.open - first)
	items := s.room[back:]
	copy(items, s.room[first:s.open])
	s.room, s.open = s.room[:back], first
	return value{kind: k, items: items}
}

func (s *splitter) text() string {
	end, escaped := 1, false
	for ; s.rest[end] != '"'; end++ {
		if s.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	quoted := s.take(end + 1)
	if !escaped {
		return quoted[1:end]
	}
	var plain string
	_ = json.Unmarshal([]byte(quoted), &plain) // it is valid
	return plain
}
