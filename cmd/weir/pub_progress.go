package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/feed"
	"github.com/weir-mesh/weir/internal/units"
)

const (
	progressEvery = 200 * time.Millisecond
	eraseLine     = "\r\x1b[K"
)

// pubProgress shares stderr between warnings and, on a terminal, a line of progress.
type pubProgress struct {
	onTerminal bool

	mu  sync.Mutex
	out io.Writer
}

func newPubProgress(stderr io.Writer) *pubProgress {
	return &pubProgress{out: stderr, onTerminal: isTerminal(stderr)}
}

func (p *pubProgress) warn(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.onTerminal {
		fmt.Fprint(p.out, eraseLine)
	}
	printWarning(p.out, text)
}

// show keeps the line up to date until stop is called.
func (p *pubProgress) show(f *feed.Feed, log *feed.Log) (stop func()) {
	if !p.onTerminal {
		return func() {}
	}
	started := time.Now()
	return printEvery(progressEvery, func(last bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if sent := f.Sent(); sent > 0 {
			read, total := log.Progress()
			fmt.Fprint(p.out, eraseLine, progressLine(sent, read, total, time.Since(started)))
			if last {
				fmt.Fprintln(p.out)
			}
		}
	})
}

func progressLine(sent, readBytes, totalBytes int64, elapsed time.Duration) string {
	line := fmt.Sprintf("%d events sent in %v", sent, elapsed.Round(100*time.Millisecond))
	if totalBytes > 0 {
		line += fmt.Sprintf(", %d%% of %s", min(100*readBytes/totalBytes, 100), units.FormatSize(totalBytes))
	}
	return line
}
