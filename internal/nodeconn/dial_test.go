package nodeconn

import (
	"errors"
	"testing"
)

func TestRedactKeepsNoLogin(t *testing.T) {
	for urls, want := range map[string]string{
		"127.0.0.1:1":                          "nats://127.0.0.1:1",
		"nats://me:secret@a:1, tls://secret@b": "nats://a:1,tls://b",
		"me:sec@ret@a:1":                       "nats://a:1",
		"nats://me:sec,ret@a":                  "",
		"nats://me:12/secret@a":                "",
		"nats://sec#ret@a":                     "",
		"nats://me:sec%ret@a":                  "",
	} {
		if got, err := redact(urls); got != want || errors.Is(err, ErrBadURL) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", urls, got, err, want)
		}
	}
}
