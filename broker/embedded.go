package broker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/leaf"
)

const (
	// tapUser logs in on the server's leaf port, which exists for the tap alone.
	tapUser = "weir"
	// tapTimeout is generous because nothing but a starved processor delays the tap.
	tapTimeout = 30 * time.Second
)

// embedded is the NATS server that serves the node's own clients.
type embedded struct {
	*server.Server
	log    *serverLog
	listen string
	// tapAddress is on loopback, and tapPassword is known only to this process.
	tapAddress, tapPassword string
}

// startEmbedded starts a server that takes no clients until Open.
func startEmbedded(name, listen string, log *slog.Logger) (*embedded, error) {
	address, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil {
		return nil, cannotListen("listen", listen, err)
	}
	e := &embedded{log: &serverLog{log: log, fatal: make(chan error, 1)}, listen: listen, tapPassword: rand.Text()}
	options := &server.Options{
		ServerName: name, Port: address.Port, DontListen: true, NoSigs: true, NoSystemAccount: true,
		MaxPayload: api.MaxEventBytes,
		LeafNode: server.LeafNodeOpts{
			Host: "127.0.0.1", Port: server.RANDOM_PORT, NoAdvertise: true,
			Username: tapUser, Password: e.tapPassword, AuthTimeout: tapTimeout.Seconds(),
			Compression: server.CompressionOpts{Mode: server.CompressionOff},
		},
	}
	if address.IP != nil {
		options.Host = address.IP.String()
	}
	if address.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	if e.Server, err = server.NewServer(options); err != nil {
		return nil, fmt.Errorf("the embedded NATS server cannot start: %w", err)
	}
	e.SetLoggerV2(e.log, false, false, false)
	e.Start()
	if err := e.log.failure(); err != nil {
		return nil, errors.Join(fmt.Errorf("the embedded NATS server cannot start: %w", err), e.Close())
	}
	e.tapAddress = net.JoinHostPort(options.LeafNode.Host, strconv.Itoa(options.LeafNode.Port))
	return e, nil
}

// Open lets clients in.
func (e *embedded) Open() error {
	e.AcceptLoop(make(chan struct{}))
	if err := e.log.failure(); err != nil {
		return cannotListen("listen", e.listen, err)
	}
	return nil
}

// dialTap connects to the server as a leaf node that wants every message.
func (e *embedded) dialTap() (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", e.tapAddress, tapTimeout)
	if err != nil {
		return nil, err
	}
	hello := leaf.AppendGreeting(nil, leaf.Connect, leaf.Greeting{Name: "weir-tap", User: tapUser, Password: e.tapPassword, Headers: true})
	if _, err := conn.Write(leaf.AppendSub(hello, ">")); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (e *embedded) Close() error {
	e.Shutdown()
	e.WaitForShutdown()
	return nil
}

// serverLog passes on what the server has to say of its clients.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
}

func (l *serverLog) failure() error {
	select {
	case err := <-l.fatal:
		return err
	default:
		return nil
	}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			err = cause
		}
	}
	select {
	case l.fatal <- err:
	default:
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.log.Warn("NATS server", "says", fmt.Sprintf(format, args...))
}

func (l *serverLog) Warnf(format string, args ...any) {
	if !strings.HasPrefix(format, "Plaintext passwords") { // the tap's, which is never written down
		l.Errorf(format, args...)
	}
}

func (l *serverLog) Noticef(format string, args ...any) {
	if strings.Contains(format, "Slow Consumer") {
		l.Errorf(format, args...)
	}
}

func (*serverLog) Debugf(string, ...any) {}
func (*serverLog) Tracef(string, ...any) {}
