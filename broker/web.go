package broker

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// web serves health and metrics.
type web struct {
	listener net.Listener // nil if HTTP is off
	server   http.Server
	serving  sync.WaitGroup
}

func listenForHTTP(address string, c *core, metrics http.Handler, log *slog.Logger) (*web, error) {
	if address == httpOff {
		return new(web), nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, cannotListen("http", address, err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", metrics)
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !c.Healthy() {
			http.Error(w, "not taking events", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // a client that has left needs no answer
	})
	return &web{listener: listener, server: http.Server{
		Handler: routes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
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
	err := w.server.Close()
	_ = w.listener.Close() // in case Serve never had it
	w.serving.Wait()
	return err
}
