package broker

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/login"
)

const (
	// tapTimeout is generous because nothing but a starved processor delays the tap.
	tapTimeout = 30 * time.Second
	// loginTimeout is for a client's TLS handshake, and again for its login. A radio link needs it.
	loginTimeout = 10 * time.Second
	// tapBacklog is what may wait for a tap before the server slows the publishers. An alarm waits behind all of it.
	tapBacklog = 2 << 20
)

// embedded is the NATS server that serves the node's own clients.
type embedded struct {
	*server.Server
	options *server.Options
	log     *serverLog
	listen  string
	// tapAddress is the server's leaf port, which is on loopback and exists for the taps alone.
	tapAddress string
	// accounts has one for each user at the start, in order, or else the server's own.
	accounts []account
	// door and logins are nil if the node has no users, and tls if it has no certificate for its clients.
	door      *doorman
	logins    *login.Roster
	tls       *tls.Config
	endLogins context.CancelFunc
}

// account is a NATS account, and the login of its tap, which only this process knows.
type account struct {
	nats                 *server.Account
	tapUser, tapPassword string
}

// startEmbedded starts a server that takes no clients until Open.
func startEmbedded(name string, config Config, log *slog.Logger) (*embedded, error) {
	address, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return nil, cannotListen("listen", config.Listen, err)
	}
	e := &embedded{log: &serverLog{log: log, fatal: make(chan error, 1), started: time.Now()}, listen: config.Listen}
	if e.tls, err = config.TLS.load(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	options := &server.Options{
		ServerName: name, Port: address.Port, DontListen: true, NoSigs: true, NoSystemAccount: true,
		MaxPayload: api.MaxEventBytes, MaxPending: tapBacklog, MaxConn: config.Limits.Connections, MaxSubs: config.Limits.Subscriptions,
		TLSConfig: e.tls, TLSTimeout: loginTimeout.Seconds(), AuthTimeout: loginTimeout.Seconds(),
		LeafNode: server.LeafNodeOpts{
			Host: "127.0.0.1", Port: server.RANDOM_PORT, NoAdvertise: true, AuthTimeout: tapTimeout.Seconds(),
			Compression: server.CompressionOpts{Mode: server.CompressionOff},
		},
	}
	if e.options = options; address.IP != nil {
		options.Host = address.IP.String()
	}
	if address.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	var ctx context.Context
	ctx, e.endLogins = context.WithCancel(context.Background())
	if err := e.build(ctx, options, config.Users); err != nil {
		e.endLogins()
		return nil, fmt.Errorf("the embedded NATS server cannot start: %w", err)
	}
	// Otherwise the server checks each message for a tap against the subjects of JetStream.
	options.JsAccDefaultDomain = map[string]string{server.DEFAULT_GLOBAL_ACCOUNT: ""}
	for _, a := range e.accounts[:len(config.Users)] {
		options.JsAccDefaultDomain[a.nats.Name] = ""
	}
	e.SetLoggerV2(e.log, false, false, false)
	e.Start()
	if err := e.log.failure(); err != nil {
		return nil, errors.Join(fmt.Errorf("the embedded NATS server cannot start: %w", err), e.Close())
	}
	e.tapAddress = net.JoinHostPort(options.LeafNode.Host, strconv.Itoa(options.LeafNode.Port))
	return e, nil
}

// build makes the server, with an account for each user.
func (e *embedded) build(ctx context.Context, options *server.Options, users []User) (err error) {
	if len(users) == 0 {
		e.accounts = []account{{tapUser: "weir", tapPassword: rand.Text()}}
		options.LeafNode.Username, options.LeafNode.Password = e.accounts[0].tapUser, e.accounts[0].tapPassword
		e.Server, err = server.NewServer(options)
		return err
	}
	e.logins = login.NewRoster(loginsOf(users))
	e.door = &doorman{ctx: ctx, roster: e.logins, taps: map[string]account{}}
	options.CustomClientAuthentication, options.AlwaysEnableNonce = e.door, true
	options.NoSublistCache = true        // catchUp asks for counts, which would walk it; each client keeps a cache of its own
	options.DisableShortFirstPing = true // a client gives up if a PING comes while its password waits to be checked
	if e.Server, err = server.NewServer(options); err != nil {
		return err
	}
	e.door.server, e.accounts = e.Server, make([]account, len(users))
	for i := range users {
		if e.accounts[i], err = e.door.openAccount(); err != nil {
			return err
		}
	}
	e.door.admit(users, e.accounts)
	return nil
}

// expectClients must come between the first taps and any client. The server has one bound for what waits
// for a connection, which it reads when that is made, and it hangs up on a client that exceeds it.
//
// The taps have answered a ping, and others connect only afterwards. The race detector does not see that order, which is the sockets'.
//
//go:norace
func (e *embedded) expectClients() { e.options.MaxPending = server.MAX_PENDING_SIZE }

// Open lets clients in.
func (e *embedded) Open() error {
	e.AcceptLoop(make(chan struct{}))
	if err := e.log.failure(); err != nil {
		return cannotListen("listen", e.listen, err)
	}
	return nil
}

// dialTap connects to the server as a leaf node that wants every message of an account.
func (e *embedded) dialTap(a account) (net.Conn, error) {
	return e.dialLeaf(a, "weir-tap", leaf.AppendSub(nil, ">"))
}

// dialLeaf logs in to an account, and then writes first.
func (e *embedded) dialLeaf(a account, name string, first []byte) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", e.tapAddress, tapTimeout)
	if err != nil {
		return nil, err
	}
	hello := leaf.AppendGreeting(nil, leaf.Connect, leaf.Greeting{Name: name, User: a.tapUser, Password: a.tapPassword, Headers: true})
	if _, err := conn.Write(append(hello, first...)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (e *embedded) Close() error {
	e.endLogins()
	e.Shutdown()
	e.WaitForShutdown()
	return nil
}
