//go:build linux

package crash

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testproc"
)

// keepEvidence ends the nodes, and writes what tells of a run into a new directory: after a failure, or if WEIR_KEEP names its parent.
func (p *plant) keepEvidence() {
	parent := os.Getenv("WEIR_KEEP")
	if parent == "" && !p.t.Failed() {
		return
	}
	dir, err := os.MkdirTemp(parent, "weir-plant-")
	write := func(name, text string) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	if err != nil {
		p.t.Error(err)
		return
	}
	write("faults.txt", strings.Join(p.history, "\n")+"\n")
	write("usage.csv", p.usage.csv())
	for _, n := range p.nodes {
		if n.Up() && n.Running() {
			write(n.Name+".json", interview(n))
		}
	}
	for _, n := range p.nodes {
		if n.Up() {
			write(n.Name+".stacks", n.Dump())
		}
		write(n.Name+".log", n.Log())
		err = errors.Join(err, os.CopyFS(filepath.Join(dir, n.Name+"-store"), os.DirFS(n.Store)))
	}
	if p.t.Logf("the faults, and each node's log, status, stacks and store, are in %s", dir); err != nil {
		p.t.Error(err)
	}
}

// interview gives a line for the node's status and for each query, as far as it answers.
func interview(n *testproc.Node) (answers string) {
	nc, err := n.Connect(nats.Timeout(5 * time.Second))
	if err != nil {
		return ""
	}
	defer nc.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	ask := func(subject, body string) {
		if reply, err := nc.RequestWithContext(ctx, subject, []byte(body)); err == nil {
			answers += string(reply.Data) + "\n"
		}
	}
	ask(api.SubjectStatus, "")
	for _, query := range plantQueries {
		ask(api.SubjectQueryShow, `{"name":"`+query+`"}`)
	}
	return answers
}
