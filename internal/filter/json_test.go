package filter

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"unicode/utf8"
)

// plain is the value as encoding/json gives it.
func (v value) plain() any {
	items, members := []any{}, map[string]any{}
	for _, item := range v.items {
		x := item.plain()
		items, members[item.key] = append(items, x), x
	}
	return [...]any{nil, v.isTrue(), v.number, v.text, items, members}[v.kind]
}

func FuzzParseAgreesWithEncodingJSON(f *testing.F) {
	f.Add(` {"a": [1, -2.5e3, true, null, {}, []], "b\"": "\\\ud83d\ude00", "a": 12345678901234567} `)
	f.Add(`7`)
	f.Fuzz(func(t *testing.T, body string) {
		got, err := parseJSON([]byte(body), nil)
		if errors.Is(err, errDeepData) || len(body) > maxDataValues || !utf8.ValidString(body) {
			return
		}
		var want any
		wantErr := json.Unmarshal([]byte(body), &want)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got.plain(), want) {
			t.Errorf("got %v, %v; want %v, %v", got.plain(), err, want, wantErr)
		}
	})
}
