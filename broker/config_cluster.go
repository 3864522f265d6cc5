package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/cluster"
	"github.com/weir-mesh/weir/internal/yamldoc"
)

// Cluster is an existing NATS cluster, whose clients publish and subscribe through the
// mesh. Of the nodes that are attached to one account of it, one is active at a time.
type Cluster struct {
	// Servers are the URLs of its client ports, and Leaf those of its leaf ports: by default port 7422 of the same hosts.
	Servers, Leaf []string
	// The login for both is one of User and Password, Token, Creds and NKey, or else is in a URL.
	User, Password, Token string
	// Creds is the file of a NATS user's JWT and seed, and NKey that of a seed alone.
	Creds, NKey string
	// CA, Cert and Key are PEM files. Any of them, or a tls:// URL, requires TLS on every port.
	CA, Cert, Key string
	// As is the one of the node's Users whose rights the cluster's clients have. A node with users needs it.
	As string
	// Lease is how long the active node may be silent before another takes over: 3 s by default, from 1 s to 10 min.
	Lease time.Duration
	// Capture lists the subjects whose guaranteed events are kept until a stream has stored them under $WEIR.CAPTURE.
	Capture []string
}

func (c Config) checkCluster() error {
	if c.Cluster == nil {
		return nil
	}
	err := cluster.Config(*c.Cluster).Check()
	if err == nil {
		err = c.checkClusterFits()
	}
	return ofCluster(err)
}

func ofCluster(err error) error {
	if err != nil {
		return fmt.Errorf("cluster: %w", err)
	}
	return nil
}

func (c Config) checkClusterFits() error {
	user := slices.IndexFunc(c.Users, func(u User) bool { return u.Name == c.Cluster.As })
	switch {
	case len(c.Cluster.Capture) > 0 && c.Store == "":
		return errors.New("capture needs a store; give --store a directory, or remove capture")
	case c.Cluster.As == "" && len(c.Users) == 0:
		return nil
	case user < 0:
		return errors.New("`as` names none of the node's users; name the one whose rights the cluster's clients have, or leave it out if the node has no users")
	}
	r := room{user: &c.Users[user]}
	for _, pattern := range c.Cluster.Capture {
		if !r.mayReadAll(pattern) {
			return fmt.Errorf("capture: %w", r.cannotSubscribe(pattern))
		}
	}
	return nil
}

// checkClusterForm comes before the schema, whose errors quote what they find: here that may be a secret.
func checkClusterForm(doc *yamldoc.Node) error {
	n := doc.Member("cluster")
	if n == nil {
		return nil
	}
	isText := func(value *yamldoc.Node) bool { return value.Kind != yamldoc.Null && len(value.Children) == 0 }
	if n.Kind != yamldoc.Map {
		return n.Blame(errors.New("cluster is not a map; give one such as {servers: [nats://10.0.0.1:4222]}"))
	}
	for _, member := range n.Children {
		if strings.ContainsAny(member.Key, ":= ") || !isText(member) && (member.Kind != yamldoc.List || !slices.Contains([]string{"servers", "leaf", "capture"}, member.Key)) {
			return member.Blame(errors.New("a key of cluster has no plain value; give KEY: VALUE, with a space after the colon, and quote a value that holds punctuation"))
		}
	}
	return nil
}

func (c *Config) readCluster(n *yamldoc.Node) (err error) {
	k := new(Cluster)
	lists := map[string]*[]string{"servers": &k.Servers, "leaf": &k.Leaf, "capture": &k.Capture}
	texts := map[string]*string{
		"user": &k.User, "password": &k.Password, "token": &k.Token, "creds": &k.Creds, "nkey": &k.NKey,
		"ca": &k.CA, "cert": &k.Cert, "key": &k.Key, "as": &k.As,
	}
	for _, member := range n.Children {
		switch {
		case lists[member.Key] != nil:
			err = readList(lists[member.Key], member, func(string, []string) error { return nil })
		case texts[member.Key] != nil:
			*texts[member.Key] = member.Text
		default:
			k.Lease, err = positiveDuration(member)
		}
		if err != nil {
			return member.Blame(err)
		}
	}
	if c.Cluster = k; len(k.Servers) == 0 {
		return nil // a flag may give them
	}
	return n.Blame(ofCluster(cluster.Config(*k).Check()))
}

// newAttachment returns nil if the node has no cluster.
func (c Config) newAttachment() (*cluster.Attachment, error) {
	if c.Cluster == nil {
		return nil, nil
	}
	a, err := cluster.New(cluster.Config(*c.Cluster))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, ofCluster(err))
	}
	return a, nil
}
