package broker

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/console"
	"github.com/weir-mesh/weir/internal/gateway"
)

// farewell is how long responses may take to go out once the node stops.
const farewell = 500 * time.Millisecond

// web serves the gateway.
type web struct {
	listener net.Listener // nil if HTTP is off
	scheme   string
	gateway  *gateway.Gateway
	server   http.Server
	serving  sync.WaitGroup
}

func listenForHTTP(ctx context.Context, config Config, c *core) (*web, error) {
	address := config.HTTP
	if address == httpOff {
		return new(web), nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, cannotListen("http", address, err)
	}
	scheme := "http"
	if isOpen(address) && c.server.tls != nil {
		listener, scheme = tls.NewListener(listener, c.server.tls), "https"
	}
	g := gateway.New(gateway.Node{
		Address: address, Open: isOpen(address), Logins: c.server.logins, Dial: c.server.dialAs,
		Healthy: c.Healthy, Metrics: c.telemetry.MetricsHandler(), Publish: c.publishFor, StoreBytes: config.Limits.StoreBytes,
	}, slices.Concat(gateway.Routes(), console.Routes(), gateway.AddedRoutes(ctx)))
	c.addReporter(g.Report)
	return &web{listener: listener, scheme: scheme, gateway: g, server: http.Server{
		Handler: g, ErrorLog: slog.NewLogLogger(c.log.Handler(), slog.LevelWarn),
		ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}}, nil
}

func (w *web) Serve() {
	if w.listener != nil {
		w.serving.Go(func() { _ = w.server.Serve(w.listener) }) // it ends only by Close
	}
}

func (w *web) Close() error {
	if w.listener == nil {
		return nil
	}
	w.gateway.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	_ = w.server.Shutdown(ctx) // Close ends what is left
	err := w.server.Close()
	_ = w.listener.Close() // in case Serve never had it
	w.serving.Wait()
	w.gateway.Close()
	return err
}
