//go:build linux

package cluster_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/internal/testtls"
	"github.com/weir-mesh/weir/qos"
)

const secret = "s3cr3t"

// single is one server in this process, and a node that is attached to it.
type single struct {
	t            *testing.T
	dir          string
	client, leaf string
	config       broker.Config
	node         *broker.Node
	log          testproc.Output
}

// expand fills in $DIR, and once the server runs $CLIENT and $LEAF.
func (s *single) expand(text string) []byte {
	return []byte(strings.NewReplacer("$DIR", s.dir, "$CLIENT", s.client, "$LEAF", s.leaf).Replace(text))
}

func (s *single) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	must(s.t, os.WriteFile(path, s.expand(text), 0o600))
	return path
}

func newSingle(t *testing.T) *single {
	s := &single{t: t, dir: t.TempDir()}
	testtls.Write(t, s.dir, "server", "node")
	return s
}

func (s *single) serve(config string) {
	options, err := server.ProcessConfigFile(s.write("nats.conf", "listen: \"127.0.0.1:-1\"\n"+config))
	must(s.t, err)
	patience := testmesh.Patience.Seconds()
	options.NoSigs, options.NoLog = true, true
	options.AuthTimeout, options.TLSTimeout, options.LeafNode.AuthTimeout, options.LeafNode.TLSTimeout = patience, patience, patience, patience
	running, err := server.NewServer(options)
	must(s.t, err)
	running.Start()
	s.t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
	if !running.ReadyForConnections(testmesh.Patience) {
		s.t.Fatal("the NATS server did not start")
	}
	s.client, s.leaf = running.Addr().String(), fmt.Sprint("127.0.0.1:", options.LeafNode.Port)
}

func (s *single) attach(file string) {
	config, err := broker.LoadConfig(s.write("weir.yaml", file))
	must(s.t, err)
	config.Name, config.Listen, config.HTTP, config.Store = "a", "127.0.0.1:0", "127.0.0.1:0", s.t.TempDir()
	config.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	s.config = config
	s.node, err = broker.Start(s.t.Context(), config)
	must(s.t, err)
	s.t.Cleanup(func() { s.node.Close() })
}

func (s *single) connect(url string, options ...nats.Option) *nats.Conn {
	nc, err := nats.Connect(url, append(options, nats.Timeout(testmesh.Patience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	must(s.t, err)
	s.t.Cleanup(nc.Close)
	return nc
}

// await waits for a text in the node's status, which like its log must hold no secret.
func (s *single) await(want string) {
	s.t.Helper()
	var status []byte
	defer func() { s.t.Logf("the node's log:\n%s", s.log.String()) }()
	testmesh.Eventually(s.t, want, func() bool {
		status, _ = json.Marshal(testmesh.Status(s.t, s.node))
		return strings.Contains(string(status), want)
	})
	if all := string(status) + s.log.String(); strings.Contains(all, secret) {
		s.t.Errorf("a secret shows in %s", all)
	}
}

// issue writes a seed and a user's creds, and returns the server's configuration for each.
func (s *single) issue() (ofSeed, ofCreds string) {
	pair := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		key, err := nkeys.CreatePair(kind)
		must(s.t, err)
		public, err := key.PublicKey()
		must(s.t, err)
		return key, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		must(s.t, err)
		return token
	}
	operator, operatorID := pair(nkeys.PrefixByteOperator)
	account, accountID := pair(nkeys.PrefixByteAccount)
	_, systemID := pair(nkeys.PrefixByteAccount)
	user, userID := pair(nkeys.PrefixByteUser)
	seed, err := user.Seed()
	must(s.t, err)
	creds, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	must(s.t, err)
	s.write("user.nk", string(seed))
	s.write("user.creds", string(creds))
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.DiskStorage = -1
	return fmt.Sprintf("authorization { users: [{nkey: %s}] }", userID),
		fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }",
			sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(claims, operator))
}

const (
	withJetStream = "jetstream { store_dir: \"$DIR\" }\n"
	withLeaf      = "leafnodes { listen: \"127.0.0.1:-1\" }\n"
	usual         = withJetStream + withLeaf
	withPassword  = "authorization { user: weir, password: " + secret + " }"
	withTLS       = `tls { cert_file: "$DIR/server.pem", key_file: "$DIR/server.key", ca_file: "$DIR/ca.pem", verify: true }` + "\n"
	ports         = `servers: "$CLIENT", leaf: "$LEAF", lease: 10m`
	tlsFiles      = `, ca: "$DIR/ca.pem", cert: "$DIR/node.pem", key: "$DIR/node.key"`
	isActive      = `"state":"active"`
)

func TestLoginsAndTheirFailures(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ server, cluster, want string }{
		"password":        {usual + withPassword, ports + ", user: weir, password: " + secret, isActive},
		"password in URL": {usual + withPassword, `servers: "nats://weir:` + secret + `@$CLIENT", leaf: "$LEAF"`, isActive},
		"token":           {usual + "authorization { token: " + secret + " }", ports + ", token: " + secret, isActive},
		"nkey":            {usual + "$SEED", ports + `, nkey: "$DIR/user.nk"`, isActive},
		"creds":           {usual + "$CREDS", ports + `, creds: "$DIR/user.creds"`, isActive},
		"TLS":             {withJetStream + withTLS + `leafnodes { listen: "127.0.0.1:-1", ` + withTLS + "}", ports + tlsFiles, isActive},

		"wrong password":      {usual + withPassword, ports + ", user: weir, password: not-" + secret, "refused the login; check"},
		"other leaf password": {withJetStream + `leafnodes { listen: "127.0.0.1:-1", ` + withPassword + " }", ports, "let the same login use the client port and the leaf port"},
		"no JetStream":        {withLeaf, ports, "start each with --jetstream"},
		"none in the account": {usual + "accounts { A { users: [{user: a, password: a}] } }", ports + ", user: a, password: a", "jetstream: enabled"},
		"no leaf port":        {withJetStream, `servers: "$CLIENT", leaf: "$CLIENT"`, "name the one in the server's leafnodes block"},
		"plain leaf port":     {usual + withTLS, ports + tlsFiles, "it has no TLS, so the login is not sent"},
		"unknown authority":   {usual + withTLS, ports, "any ca, cert and key"},
		"other account": {
			withJetStream + `accounts { A { jetstream: enabled, users: [{user: b, password: b}] }, B {} }, leafnodes { listen: "127.0.0.1:-1", authorization { user: b, password: b, account: B } }`,
			`servers: "b:b@$CLIENT", leaf: "$LEAF"`, "does not reach the client port",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSingle(t)
			ofSeed, ofCreds := s.issue()
			s.serve(strings.NewReplacer("$SEED", ofSeed, "$CREDS", ofCreds).Replace(test.server))
			s.attach("cluster: {" + test.cluster + "}")
			s.await(test.want)
		})
	}
}

func TestLeafPortThatHangsUpIsReported(t *testing.T) {
	s := newSingle(t)
	s.serve(withJetStream)
	s.attach(fmt.Sprintf(`cluster: {servers: "$CLIENT", leaf: %q}`, testmesh.Proxy(t, "", netem.Shape{}).Addr()))
	s.await("--cluster-leaf")
}

func TestCaptureWaitsForItsStream(t *testing.T) {
	t.Parallel()
	s := newSingle(t)
	s.serve(usual)
	s.attach("cluster: {" + ports + `, capture: "kept.>"}`)
	s.await(`"name":"capture-`)
	event := testproc.Guaranteed("kept.x", "gauge", 1, []byte("17"))
	event.Header.Set(jetstream.ExpectedStreamHeader, "OTHER")
	must(t, s.connect(s.node.URL()).PublishMsg(event))
	s.await("check that one has the subject $WEIR.CAPTURE.kept.")

	stream, err := jetStream(t, s.connect(s.client)).CreateStream(testmesh.Context(t), jetstream.StreamConfig{Name: "KEPT", Subjects: []string{"$WEIR.CAPTURE.kept.>"}})
	must(t, err)
	s.await(`"captured":1`)
	if msg, err := stream.GetMsg(testmesh.Context(t), 1); err != nil || string(msg.Data) != "17" || msg.Header.Get("ce-source") != "gauge" {
		t.Errorf("got %+v, %v; want the event", msg, err)
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.node.HTTPURL()+"/metrics", nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	must(t, err)
	for _, name := range []string{"active", "terms_total", "captured_total"} {
		if !regexp.MustCompile(`(?m)^weir_cluster_` + name + `\S* 1$`).Match(metrics) {
			t.Errorf("weir_cluster_%s is not 1", name)
		}
	}
}

func TestClusterHasTheRightsOfItsUser(t *testing.T) {
	t.Parallel()
	s := newSingle(t)
	s.serve(usual + `authorization { users: [{user: app, password: app}, {user: weir, password: weir, permissions: {publish: {deny: "plant.denied"}}}] }`)
	s.attach(fmt.Sprintf(`
users:
  - {name: centre, token: "sha256:%x", publish: ["orders.>"], subscribe: ["plant.>"]}
  - {name: local, token: "sha256:%x", publish: [">"], subscribe: [">"]}
cluster: {%s, user: weir, password: weir, as: centre}`, sha256.Sum256([]byte("centre")), sha256.Sum256([]byte("local")), ports))
	centre, local := s.connect(s.client, nats.UserInfo("app", "app")), s.connect(s.node.URL(), nats.Token("local"))
	echo(t, local, "orders.ask")
	echo(t, centre, "plant.ask")
	if there, back := ask(t, centre, "orders.ask", "1"), ask(t, local, "plant.ask", "2"); there != "re: 1" || back != "re: 2" {
		t.Errorf("got the answers %q and %q", there, back)
	}
	inCluster, onNode := listen(t, centre, "*.*", ""), listen(t, local, "*.*", "")
	reach(t, local, nats.Msg{Subject: "plant.level"}, inCluster)
	must(t, errors.Join(local.Publish("office.pay", []byte("kept in")), local.Publish("plant.denied", []byte("kept in")), centre.Publish("plant.level", []byte("kept out"))))
	// The node's server passes one user's messages among its clients without asking the node.
	sameUser := s.connect(s.node.URL(), nats.Token("centre"))
	must(t, errors.Join(sameUser.Publish("orders.secret", []byte("kept in")), sameUser.Flush()))
	reach(t, local, nats.Msg{Subject: "plant.level"}, inCluster)
	reach(t, centre, nats.Msg{Subject: "orders.valve"}, onNode)
	if inCluster.count("kept in")+onNode.count("kept out") > 0 {
		t.Error("a message has crossed without the right to")
	}
	status, err := api.Call[api.Status](testmesh.Context(t), local, api.SubjectStatus, nil)
	if err != nil || status.Cluster.Terms != 1 || status.Dropped["forbidden"] != 1 {
		t.Errorf("got %+v, %v, %v; want one term, and one event forbidden by the cluster", status.Cluster, status.Dropped, err)
	}

	s.config.Users[0].Publish.Allow = []string{"office.>"}
	must(t, s.node.Reconfigure(s.config))
	reach(t, centre, nats.Msg{Subject: "office.pay"}, onNode)
}

func TestBadConfigurationIsRefusedWithoutItsSecrets(t *testing.T) {
	s := newSingle(t)
	s.write("junk", secret)
	for cluster, want := range map[string]string{
		`nats://u:` + secret + `@h`:                         "cluster is not a map",
		`{leaf: h}`:                                         "names no server",
		`{servers: "nats://u:a/` + secret + `@h"}`:          "percent-encode",
		`{servers: "http://h"}`:                             "server number 1 cannot be read",
		`{servers: h, leaf: "h:70000"}`:                     "leaf number 1 has a bad port",
		`{servers: h, password=` + secret + `}`:             "with a space after the colon",
		`{servers: h, password: [` + secret + `]}`:          "no plain value",
		`{servers: h, password: ` + secret + `}`:            "user and password go together",
		`{servers: "u:` + secret + `@h", token: t}`:         "second login",
		`{servers: h, token: ` + secret + `, nkey: f}`:      "several logins",
		`{servers: h, nkey: ` + secret + `}`:                "cannot read its nkey",
		`{servers: h, nkey: "$DIR/junk"}`:                   "starts with SU",
		`{servers: h, creds: "$DIR/junk"}`:                  "no JWT and seed",
		`{servers: h, ca: "$DIR/junk"}`:                     "in PEM",
		`{servers: h, cert: "$DIR/node.pem"}`:               "cert and key go together",
		`{servers: h, lease: 10ms}`:                         "give from 1s to 10m",
		`{servers: h, as: nobody}`:                          "names none of the node's users",
		`{servers: h, capture: ["a.>", "*.b"]}`:             "overlaps",
		`{servers: h, capture: "$KV.>"}`:                    "no event is kept",
		`{servers: h, capture: "a.>"}` + "\nstore: \"off\"": "capture needs a store",
	} {
		config, err := broker.LoadConfig(s.write("weir.yaml", "cluster: "+cluster))
		if err == nil {
			err = config.Check()
		}
		if !errors.Is(err, broker.ErrConfig) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: got %v, want %q and no secret", cluster, err, want)
		}
	}
}

func TestPublisherInTheClusterFollowsAReloadedGuarantee(t *testing.T) {
	t.Parallel()
	s := newSingle(t)
	s.serve(usual)
	s.attach("cluster: {" + ports + "}")
	s.await(isActive)
	conn, err := nodeconn.Dial(s.client, nats.Timeout(testmesh.Patience))
	must(t, err)
	defer conn.NATS.Close()
	echo(t, s.connect(s.node.URL()), "ready")
	ask(t, conn.NATS, "ready", "")
	knows := func(guaranteed bool) func() bool {
		return func() bool {
			session, err := conn.Session(testmesh.Context(t))
			return err == nil && session.GuaranteesOn("level", "") == guaranteed
		}
	}
	testmesh.Eventually(t, "the publisher has the topics", knows(false))
	s.config.Topics = []broker.Topic{{Subject: "level", Delivery: qos.AtLeastOnce}}
	must(t, s.node.Reconfigure(s.config))
	testmesh.Eventually(t, "it has the new ones", knows(true))
}
