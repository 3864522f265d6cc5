//go:build browser

package browsertest

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/demo"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/topology"
)

// startDemo returns the console's address, as the demo prints it. The story has been ended by then, so the links are the test's.
func startDemo(t *testing.T) (origin string) {
	findChromium(t)
	ctx, cancel := context.WithCancel(context.Background())
	narration, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- demo.Run(ctx, demo.Options{For: time.Hour, Out: out, PrintTrace: func(io.Writer, api.TracedEvent) {}})
		out.Close()
	}()
	t.Cleanup(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the demo failed: %v", err)
		}
	})
	defer func() { go io.Copy(io.Discard, narration) }() //nolint:errcheck // it ends with the demo

	for lines := bufio.NewScanner(narration); lines.Scan(); {
		if address, ok := strings.CutPrefix(lines.Text(), "Watch it in the console: "); ok {
			origin = strings.TrimSuffix(address, "/")
			repairUplink(t, origin)
		} else if strings.Contains(lines.Text(), "keeps running") {
			repairUplink(t, origin)
			return origin
		}
	}
	t.Fatal("the demo ended early")
	return ""
}

func repairUplink(t *testing.T, origin string) {
	body := strings.NewReader(`{"a":"gateway","b":"control","cut":false,"bps":2000000}`)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, origin+"/console/api/lab/link", body)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Fatalf("the controls answer %s", response.Status)
	}
}

// startLab runs a mesh as `weir up` does.
func startLab(t *testing.T, table string) *lab.Lab {
	findChromium(t)
	shape, err := topology.Read(strings.NewReader("a,b,delay_ms\n" + table))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	mesh, err := lab.Start(ctx, shape, lab.Options{Controls: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = mesh.Close() })
	return mesh
}

func startNode(t *testing.T, config broker.Config) *broker.Node {
	config.Listen, config.HTTP, config.Logger = "127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	node, err := broker.Start(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	return node
}

// every calls do until the test ends.
func every(t *testing.T, period time.Duration, do func()) {
	ended := make(chan struct{})
	t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		for t.Context().Err() == nil {
			do()
			time.Sleep(period)
		}
	}()
}
