package adapter

import (
	"io"
	"testing"
	"time"
)

func TestPausesDoubleUpToTheirBoundAndFollowRetryAfter(t *testing.T) {
	var b backoff
	for failure := range 20 {
		most := min(firstPause<<failure, longestPause)
		if pause := b.after(io.EOF); pause < most/2 || pause > most {
			t.Fatalf("pause %d is %v, want from half of %v", failure, pause, most)
		}
	}
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "4000000000": maxRetryAfter, "Tue, 01 Jan 2030 00:01:00 GMT": time.Minute, "Mon, 01 Jan 2001 00:00:00 GMT": 0, "-1": 0, "": 0,
	} {
		asked := retryAfter(header, now)
		if pause := new(backoff).after(&refusal{retryAfter: asked}); asked != want || pause < want || pause > max(want, firstPause) {
			t.Errorf("Retry-After %q asks for %v and gets %v, want %v", header, asked, pause, want)
		}
	}
}
