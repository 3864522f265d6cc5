package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/telemetry"
)

// answerTimeout is how long a node may take over a request that it answers by itself.
const answerTimeout = 10 * time.Second

// connectFlags find the node and log in to it, as those of the nats CLI do.
// The environment is read late, so that --help never shows a secret as a default.
type connectFlags struct {
	server                 string
	user, password, token  string
	creds, nkey            string
	tlsCert, tlsKey, tlsCA string
}

func (c *connectFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVarP(&c.server, "server", "s", "", "the node's `URL` ($WEIR_URL, $NATS_URL, or "+nats.DefaultURL+")")
	f.StringVar(&c.user, "user", "", "log in as `NAME` ($NATS_USER)")
	f.StringVar(&c.password, "password", "", "the user's `PASSWORD` ($NATS_PASSWORD)")
	f.StringVar(&c.token, "token", "", "log in with a `TOKEN` ($NATS_TOKEN)")
	f.StringVar(&c.creds, "creds", "", "log in with a NATS credentials `FILE` ($NATS_CREDS)")
	f.StringVar(&c.nkey, "nkey", "", "log in with an NKey seed `FILE` ($NATS_NKEY)")
	f.StringVar(&c.tlsCert, "tlscert", "", "the client's TLS certificate `FILE` ($NATS_CERT)")
	f.StringVar(&c.tlsKey, "tlskey", "", "the client's TLS key `FILE` ($NATS_KEY)")
	f.StringVar(&c.tlsCA, "tlsca", "", "trust the TLS authorities in `FILE` ($NATS_CA)")
}

func (c *connectFlags) login() ([]nats.Option, error) {
	var options []nats.Option
	user, password := cmp.Or(c.user, os.Getenv("NATS_USER")), cmp.Or(c.password, os.Getenv("NATS_PASSWORD"))
	switch token := cmp.Or(c.token, os.Getenv("NATS_TOKEN")); {
	case user != "" && password != "":
		options = append(options, nats.UserInfo(user, password))
	case password != "":
		return nil, errors.New("a password needs a user; add --user")
	case token != "" || user != "": // the nats CLI takes a lone user for a token
		options = append(options, nats.Token(cmp.Or(token, user)))
	}
	if creds := cmp.Or(c.creds, os.Getenv("NATS_CREDS")); creds != "" {
		if _, err := pki.LoadCreds(creds); err == nil {
			return nil, fmt.Errorf("%s is a node's credentials, for `weir node`; a client logs in as one of its node's users, or not at all", creds)
		}
		options = append(options, nats.UserCredentials(creds))
	}
	if seed := cmp.Or(c.nkey, os.Getenv("NATS_NKEY")); seed != "" {
		option, err := nats.NkeyOptionFromSeed(seed)
		if err != nil {
			return nil, fmt.Errorf("--nkey: %w", err)
		}
		options = append(options, option)
	}
	cert, key := cmp.Or(c.tlsCert, os.Getenv("NATS_CERT")), cmp.Or(c.tlsKey, os.Getenv("NATS_KEY"))
	if (cert == "") != (key == "") {
		return nil, errors.New("--tlscert and --tlskey go together; give both")
	}
	if cert != "" {
		options = append(options, nats.ClientCert(cert, key))
	}
	if ca := cmp.Or(c.tlsCA, os.Getenv("NATS_CA")); ca != "" {
		options = append(options, nats.RootCAs(ca))
	}
	// An option reads its files as it is applied, and a bad file is bad input.
	var trial nats.Options
	for _, option := range options {
		if err := option(&trial); err != nil {
			return nil, fmt.Errorf("cannot use the login flags: %w", err)
		}
	}
	return options, nil
}

// connect calls dial, which is client.Connect or nodeconn.Dial, as the flags say.
func connect[Conn any](cmd *cobra.Command, c *connectFlags, dial func(string, ...nats.Option) (*Conn, error), extra ...nats.Option) (*Conn, error) {
	options, err := c.login()
	if err != nil {
		return nil, usageError(err)
	}
	options = append(options, nats.Name(cmd.CommandPath()))
	conn, err := dial(cmp.Or(c.server, os.Getenv("WEIR_URL"), os.Getenv("NATS_URL")), append(options, extra...)...)
	switch {
	case errors.Is(err, nodeconn.ErrBadURL):
		return nil, usageError(err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return nil, fmt.Errorf("%w, with --tlsca and -s", err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return nil, err
	case err != nil && !errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("%w with -s or WEIR_URL", err)
	}
	return conn, err
}

// ask connects to the node for one request.
func ask[Reply any](cmd *cobra.Command, c *connectFlags, subject string, request any, timeout time.Duration) (reply Reply, err error) {
	conn, err := connect(cmd, c, nodeconn.Dial)
	if err != nil {
		return reply, err
	}
	defer conn.NATS.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	return nodeconn.Call[Reply](ctx, conn, subject, request)
}

// connectTracer returns a nil tracer unless the OTEL_* variables name a
// collector. stop exports the last spans.
func connectTracer(cmd *cobra.Command) (tracer trace.Tracer, stop func(), err error) {
	provider, err := telemetry.NewTracerProvider(cmd.Context(), "weir-"+cmd.Name())
	if err != nil || provider == nil {
		return nil, func() {}, usageError(err)
	}
	return provider.Tracer("github.com/weir-mesh/weir/cmd/weir"), func() {
		if err := provider.Shutdown(context.WithoutCancel(cmd.Context())); err != nil {
			printWarning(cmd.ErrOrStderr(), "some spans were not exported: "+err.Error())
		}
	}, nil
}
