package broker

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir-mesh/weir/internal/yamldoc"
)

var errUserForm = errors.New("users is not a list of maps; give entries such as `- {name: NAME, password: HASH, publish: [SUBJECT]}`, with a space after each colon")

// checkUsersForm comes before the schema, whose errors quote what they find: here that may be a secret.
func checkUsersForm(doc *yamldoc.Node) error {
	users := doc.Member("users")
	if users == nil {
		return nil
	}
	if len(users.Items()) == 0 {
		return users.Blame(errors.New("users is empty, which would let every client in; add a user, or remove the key"))
	}
	for _, item := range users.Items() {
		if users.Kind != yamldoc.List || item.Kind != yamldoc.Map {
			return item.Blame(errUserForm)
		}
		for _, member := range item.Children {
			isRights := member.Key == "publish" || member.Key == "subscribe"
			if member.Kind == yamldoc.Null && !isRights || strings.ContainsAny(member.Key, ":= ") {
				return member.Blame(errors.New("a key of a user has no value; give KEY: VALUE, with a space after the colon, and quote a value that holds a comma"))
			}
		}
	}
	return nil
}

func (c *Config) readUsers(n *yamldoc.Node) error {
	for _, item := range n.Items() {
		var u User
		for _, member := range item.Children {
			if err := u.setKey(member); err != nil {
				return err
			}
		}
		if err := checkUser(u, c.Users); err != nil {
			return item.Blame(err)
		}
		c.Users = append(c.Users, u)
	}
	return nil
}

func (u *User) setKey(n *yamldoc.Node) error {
	switch text := strings.TrimSpace(n.Text); n.Key {
	case "name":
		u.Name = text
	case "password":
		u.PasswordHash = text
	case "token":
		u.TokenHash = text
	case "nkey":
		u.NKey = text
	case "certificate":
		u.Certificate = text
	case "publish":
		return u.Publish.read(n)
	case "subscribe":
		return u.Subscribe.read(n)
	case "queries":
		u.Queries = isSwitchedOn(n)
	case "operators":
		u.Operators = isSwitchedOn(n)
	}
	return nil
}

// read takes what is allowed, or a map of allow and deny.
func (s *Subjects) read(n *yamldoc.Node) error {
	check := func(pattern string, _ []string) error {
		if err := checkRight(pattern); err != nil {
			return fmt.Errorf("%s: %w", n.Key, err)
		}
		return nil
	}
	if n.Kind != yamldoc.Map {
		return readList(&s.Allow, n, check)
	}
	for _, member := range n.Children {
		list := &s.Allow
		if member.Key == "deny" {
			list = &s.Deny
		}
		if err := readList(list, member, check); err != nil {
			return err
		}
	}
	return nil
}

func (t *TLS) read(n *yamldoc.Node) {
	files := map[string]*string{"cert": &t.Cert, "key": &t.Key, "ca": &t.CA}
	for _, member := range n.Children {
		*files[member.Key] = member.Text
	}
}
