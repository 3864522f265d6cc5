package bench

import (
	"context"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/topology"
)

const setupWait = testmesh.Patience

func startLab(b *testing.B, t topology.Topology, o lab.Options) *lab.Lab {
	ctx, cancel := context.WithTimeout(b.Context(), setupWait)
	defer cancel()
	mesh, err := lab.Start(ctx, t, o)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := mesh.Close(); err != nil {
			b.Error(err)
		}
	})
	return mesh
}

// startLeafServer starts a NATS server, as a leaf of hub unless that is empty.
func startLeafServer(b *testing.B, name, hub string) (clientURL, leafAddr string) {
	// The data is incompressible, and a server can spin for ever in Shutdown
	// when a compressed leaf connection has a large backlog.
	plain := server.CompressionOpts{Mode: server.CompressionOff}
	options := &server.Options{
		ServerName: name, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true,
		// An advertised address would let a leaf reconnect round the emulated link.
		LeafNode: server.LeafNodeOpts{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoAdvertise: true, Compression: plain},
	}
	if hub != "" {
		options.LeafNode.Remotes = []*server.RemoteLeafOpts{{
			URLs: []*url.URL{{Scheme: "nats", Host: hub}}, FirstInfoTimeout: setupWait, Compression: plain,
		}}
	}
	s, err := server.NewServer(options)
	if err != nil {
		b.Fatal(err)
	}
	s.Start()
	b.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(setupWait) {
		b.Fatalf("the NATS server %s did not start", name)
	}
	return s.ClientURL(), "127.0.0.1:" + strconv.Itoa(options.LeafNode.Port)
}

func openFlow(b *testing.B, from, to string, s load.Stream) *load.Flow {
	ctx, cancel := context.WithTimeout(b.Context(), setupWait)
	defer cancel()
	flow, err := load.Open(ctx, from, to, s)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(flow.Close)
	return flow
}

// publish runs the flows side by side for a time, and returns that period.
func publish(b *testing.B, d time.Duration, flows ...*load.Flow) load.Period {
	start := time.Now()
	ctx, cancel := context.WithTimeout(b.Context(), d)
	defer cancel()
	var publishing sync.WaitGroup
	for _, flow := range flows {
		publishing.Go(func() {
			if err := flow.Publish(ctx); err != nil {
				b.Error(err)
			}
		})
	}
	publishing.Wait()
	return load.Since(start)
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func reportMS(b *testing.B, d time.Duration, name string) {
	b.ReportMetric(d.Seconds()*1000, name+"-ms")
}
