package broker

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/login"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// doorman lets each client into the account of its user, and each tap into its own.
type doorman struct {
	// ctx ends with the server, which waits for every login.
	ctx    context.Context
	roster *login.Roster
	server *server.Server

	// mu is held from the last look at a pass until its client is in the account, where disconnectClients finds it.
	mu    sync.RWMutex
	users map[string]server.User
	// taps holds the accounts by their taps' names, and opened counts all that there have been.
	taps   map[string]account
	opened int
}

func loginsOf(users []User) []login.User {
	logins := make([]login.User, len(users))
	for i, u := range users {
		logins[i] = u.login()
	}
	return logins
}

func (u User) login() login.User {
	return login.User{Name: u.Name, PasswordHash: u.PasswordHash, TokenHash: u.TokenHash, NKey: u.NKey, Certificate: u.Certificate}
}

// openAccount makes one that only its tap can enter so far.
func (d *doorman) openAccount() (a account, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opened++
	a = account{tapUser: "user-" + strconv.Itoa(d.opened), tapPassword: rand.Text()}
	if a.nats, err = d.server.RegisterAccount(a.tapUser); err == nil {
		d.taps[a.tapUser] = a
	}
	return a, err
}

// admit gives each user the account in the same place, and forgets all others.
func (d *doorman) admit(users []User, accounts []account) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users = map[string]server.User{}
	for i, u := range users {
		d.users[u.Name] = server.User{Username: u.Name, Account: accounts[i].nats, Permissions: permissionsOf(u)}
	}
}

func (d *doorman) disconnectClients(a account) {
	list, err := d.server.Connz(&server.ConnzOptions{Account: a.nats.Name, Limit: math.MaxInt32})
	if err != nil {
		return // only a way to sort can be at fault
	}
	for _, client := range list.Conns {
		if client.Kind == "Client" {
			_ = d.server.DisconnectClientByID(client.Cid) // it may have left
		}
	}
}

// closeAccount disconnects its leaves. The server has no way to forget the empty account.
func (d *doorman) closeAccount(a account) {
	d.mu.Lock()
	delete(d.taps, a.tapUser)
	d.mu.Unlock()
	list, err := d.server.Leafz(&server.LeafzOptions{Account: a.nats.Name})
	if err != nil {
		return // it never fails
	}
	for _, tap := range list.Leafs {
		_ = d.server.DisconnectClientByID(tap.ID) // it may have left
	}
}

// Check is the server's question.
func (d *doorman) Check(client server.ClientAuthentication) bool {
	o := client.GetOpts()
	if client.Kind() == server.LEAF {
		return d.checkTap(client)
	}
	pass, ok := login.Pass{User: o.Username, Term: d.ctx}, true
	if !isInProcess(client) {
		pass, ok = d.roster.Identify(d.ctx, login.Attempt{
			Name: o.Username, Password: o.Password, Token: o.Token,
			NKey: o.Nkey, Signature: o.Sig, Nonce: client.GetNonce(), TLS: client.GetTLSConnectionState(),
		})
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	user, known := d.users[pass.User]
	if !ok || !known || pass.Term.Err() != nil || client.Kind() != server.CLIENT {
		return false
	}
	client.RegisterUser(&user)
	return true
}

func (d *doorman) checkTap(client server.ClientAuthentication) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	o := client.GetOpts()
	a, known := d.taps[o.Username]
	if !known || subtle.ConstantTimeCompare([]byte(o.Password), []byte(a.tapPassword)) != 1 {
		return false
	}
	client.RegisterUser(&server.User{Account: a.nats})
	return true
}

// isInProcess holds for the connections of dialAs, which no socket can pass for.
func isInProcess(client server.ClientAuthentication) bool {
	address := client.RemoteAddress()
	return address != nil && address.Network() == "pipe"
}

// dialAs connects with a user's rights, and without its secret.
func (e *embedded) dialAs(user string) (*nodeconn.Conn, error) {
	return nodeconn.Dial("", nats.InProcessServer(e.Server), nats.UserInfo(user, ""),
		nats.Name("weir gateway"), nats.CustomInboxPrefix(api.GatewayInbox), nats.Timeout(tapTimeout))
}

// permissionsOf has the server refuse what it can, in the way that NATS clients
// know. The node checks each message again.
func permissionsOf(u User) *server.Permissions {
	const inboxes = mesh.InboxPrefix + ">"
	reserved := []string{"$SYS.>", "$JS.>", "$MQTT.>", "$LDS.>"}
	// One of wildcards alone would take away inboxes and the API too.
	named := func(patterns []string) []string {
		return slices.DeleteFunc(slices.Clone(patterns), func(p string) bool { return strings.Trim(p, "*>.") == "" })
	}
	return &server.Permissions{
		Publish: &server.SubjectPermission{
			Allow: slices.Concat(u.Publish.Allow, []string{inboxes, api.Prefix + ">"}),
			Deny:  slices.Concat(named(u.Publish.Deny), reserved, []string{api.EventPrefix + ">"}),
		},
		Subscribe: &server.SubjectPermission{
			Allow: slices.Concat(u.Subscribe.Allow, []string{inboxes}),
			Deny:  slices.Concat(named(u.Subscribe.Deny), reserved),
		},
	}
}
