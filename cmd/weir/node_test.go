//go:build unix

package main

import (
	"bufio"
	"crypto/rand"
	"io"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func TestSIGTERMDrainsTheLinksAndExitsWithSuccess(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := testmesh.Context(t)
	control := testmesh.Start(t, "control")
	subscriber, err := nats.Connect(control.URL())
	check(err)
	defer subscriber.Close()
	sub, err := subscriber.SubscribeSync("x")
	check(err)

	uplink := testmesh.Proxy(t, control.LinkAddr(), netem.Shape{BitsPerSecond: 2e6})
	field := exec.CommandContext(ctx, "weir", "node", "--listen", "127.0.0.1:0", "--http", "off", "--store", t.TempDir(), "--peer", uplink.Addr())
	stderr, err := field.StderrPipe()
	check(err)
	check(field.Start())
	log := bufio.NewReader(stderr)
	var url string
	for url == "" {
		line, err := log.ReadString('\n')
		check(err)
		url = regexp.MustCompile(`nats://\S+`).FindString(line)
	}
	publisher, err := nats.Connect(url, nats.NoReconnect())
	check(err)
	defer publisher.Close()
	testmesh.Eventually(t, "the field node knows the subscription", func() bool {
		status, err := api.Call[api.Status](ctx, publisher, api.SubjectStatus, nil)
		return err == nil && status.Subscriptions.Remote == 1
	})

	const count = 200 // most of a second's worth
	body := make([]byte, 1000)
	for range count {
		_, _ = rand.Read(body)
		check(publisher.Publish("x", body))
	}
	check(publisher.Flush())
	check(field.Process.Signal(syscall.SIGTERM))
	_, err = io.Copy(io.Discard, log)
	check(err)
	check(field.Wait())
	for range count {
		_, err := sub.NextMsgWithContext(ctx)
		check(err)
	}
}
