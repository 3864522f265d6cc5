package broker

import (
	"context"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/login"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// doorman lets each client into the account of its user.
type doorman struct {
	// ctx ends with the server, which waits for every login.
	ctx       context.Context
	directory *login.Directory
	// users is complete before the first client comes.
	users map[string]server.User
}

func newDirectory(users []User) *login.Directory {
	logins := make([]login.User, len(users))
	for i, u := range users {
		logins[i] = u.login()
	}
	return login.NewDirectory(logins)
}

func (u User) login() login.User {
	return login.User{Name: u.Name, PasswordHash: u.PasswordHash, TokenHash: u.TokenHash, NKey: u.NKey, Certificate: u.Certificate}
}

// Check is the server's question.
func (d *doorman) Check(client server.ClientAuthentication) bool {
	o := client.GetOpts()
	name, ok := o.Username, false
	if isInProcess(client) {
		_, ok = d.users[name]
	} else {
		name, ok = d.directory.Identify(d.ctx, login.Attempt{
			Name: o.Username, Password: o.Password, Token: o.Token,
			NKey: o.Nkey, Signature: o.Sig, Nonce: client.GetNonce(), TLS: client.GetTLSConnectionState(),
		})
	}
	if !ok || client.Kind() != server.CLIENT {
		return false
	}
	client.RegisterUser(new(d.users[name]))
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
