package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/pki"
)

const (
	// secureTimeout leaves the thinnest radio link time for a TLS handshake.
	secureTimeout = 45 * time.Second
	// rereadEvery is how often the credentials' file, and the revocation list beside it, are looked at.
	rereadEvery  = time.Second
	bindingBytes = 32
)

// credentials are a node's, and the files that they come from. Only watchCreds uses the rest.
type credentials struct {
	*pki.Holder
	path, store string
	// stored is the number of the list in the store.
	stored uint64
	// complaints holds the last fault of each file.
	complaints map[string]string
}

// loadCredentials gives config the name and the groups in the certificate. It is nil if there is none.
func loadCredentials(config *Config, wall time.Time) (*credentials, error) {
	if config.Creds == "" {
		return nil, nil
	}
	creds, err := pki.LoadCreds(config.Creds)
	if err != nil {
		return nil, fmt.Errorf("creds: %w", err)
	}
	if config.Name != "" && config.Name != creds.Name {
		return nil, fmt.Errorf("name is %s, but %s is for node %s; leave the name out, or give that node's creds", config.Name, config.Creds, creds.Name)
	}
	if i := slices.IndexFunc(config.Groups, func(name string) bool { return !creds.In(name) }); i >= 0 {
		return nil, fmt.Errorf("group %s is not in %s, from which a node's groups come; leave it out, or run `weir keys renew DIR %s --group %s`",
			config.Groups[i], config.Creds, creds.Name, strings.Join(append(slices.Clone(creds.Groups), config.Groups[i]), " --group "))
	}
	config.Name, config.Groups = creds.Name, creds.Groups
	c := &credentials{Holder: pki.NewHolder(creds), path: config.Creds, store: config.Store, complaints: map[string]string{}}
	// A node whose own certificate has ended still starts: its site's clients need it, and a renewal mends it.
	for _, dir := range []string{c.store, filepath.Dir(c.path)} {
		if list, err := revocationsIn(dir); err != nil {
			config.Logger.Warn("a revocation list cannot be read; the neighbours' will be used", "error", err)
		} else if list != nil {
			_, _ = c.Adopt(list.DER()) // it may be of an authority that the node has left
		}
	}
	if err := c.Trust().Check(creds.Peer, wall); err != nil {
		config.Logger.Error("this node will get no link", "node", creds.Name, "error", err)
	}
	return c, nil
}

// revocationsIn is nil if the directory has none.
func revocationsIn(dir string) (*pki.List, error) {
	if _, err := os.Stat(filepath.Join(dir, pki.ListFile)); dir == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return pki.ReadList(dir)
}

// secure runs mutual TLS, if the node has credentials. It closes the socket if that fails.
func (c *core) secure(ctx context.Context, socket *watched, dialled bool) (net.Conn, *mesh.Secured, error) {
	if c.creds == nil {
		return socket, nil, nil
	}
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	_ = socket.SetDeadline(time.Now().Add(secureTimeout)) // it fails only on a closed socket
	handshake := c.creds.Accept
	if dialled {
		handshake = c.creds.Dial
	}
	conn, peer, err := handshake(socket, c.wall())
	if err != nil {
		hangUp(socket.TCPConn)
		if _, refused := errors.AsType[*pki.Refusal](err); !refused {
			err = fmt.Errorf("the TLS handshake failed: %w", describe(err))
		}
		return nil, nil, err
	}
	_ = socket.SetDeadline(time.Time{})
	state := conn.ConnectionState()
	binding, err := state.ExportKeyingMaterial("EXPORTER-weir-renewal", nil, bindingBytes)
	if err != nil {
		return nil, nil, errors.Join(err, socket.Close())
	}
	return conn, &mesh.Secured{Peer: peer, Binding: binding}, nil
}

// hangUp lets the other end read why. To close with its bytes unread would reset the connection.
func hangUp(socket *net.TCPConn) {
	if socket.CloseWrite() == nil && socket.SetDeadline(time.Now().Add(lingerFor)) == nil {
		_, _ = io.CopyN(io.Discard, socket, 64<<10)
	}
	_ = socket.Close() // there is nothing left to lose
}

// watchCreds takes up a renewed file or a new list, and stores the newest list.
func (c *core) watchCreds() {
	ticker := time.NewTicker(rereadEvery)
	defer ticker.Stop()
	for stopping := false; !stopping; {
		select {
		case <-c.stop:
			stopping = true
		case <-ticker.C:
			c.complain("the changed creds are not used", c.rereadCreds())
			c.complain("the revocation list beside the creds is not used", c.rereadList())
		}
		c.complain("the revocation list cannot be stored", c.creds.storeList())
	}
}

// complain logs each fault once.
func (c *core) complain(what string, err error) {
	if err == nil {
		delete(c.creds.complaints, what)
	} else if c.creds.complaints[what] != err.Error() {
		c.creds.complaints[what] = err.Error()
		c.log.Warn(what, slog.Any("error", err))
	}
}

func (c *core) rereadCreds() error {
	next, err := pki.LoadCreds(c.creds.path)
	if err != nil || bytes.Equal(next.Certificate, c.creds.Creds().Certificate) {
		return err
	}
	c.enter()
	defer c.leave()
	if err = c.mesh.Renew(c.now, next); err == nil {
		c.log.Info("creds renewed", "until", next.NotAfter, "groups", next.Groups)
	}
	return err
}

func (c *core) rereadList() error {
	list, err := revocationsIn(filepath.Dir(c.creds.path))
	if list == nil || list.Number() <= c.creds.Trust().List().Number() {
		return err
	}
	c.enter()
	defer c.leave()
	_, err = c.mesh.Revoke(c.now, list.DER())
	return err
}

func (c *credentials) storeList() error {
	list := c.Trust().List()
	if c.store == "" || list.Number() <= c.stored {
		return nil
	}
	err := pki.WriteList(c.store, list)
	if err == nil {
		c.stored = list.Number()
	}
	return err
}

func (c *core) serveRevoke(r api.RevokeRequest, reply asker) error {
	number, err := c.mesh.Revoke(c.now, r.List)
	if err == nil {
		answer(c, reply, api.RevokeReply{OK: true, Node: c.name, Number: number})
	}
	return err
}

func (d *driver) Wall() time.Time { return d.wall() }
