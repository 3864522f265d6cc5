package broker

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/repository"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/operators"
)

const (
	maxModuleRequests = 16
	// typeListBytes of types go in one reply.
	typeListBytes = 512 << 10
	// spreadFor bounds the wait for the mesh to hear of a change, which has been made by then.
	spreadFor = 30 * time.Second
)

// serveOperators answers one of the four requests about added types, outside the turn.
func (c *core) serveOperators(name string, from asker, body []byte) error {
	m := c.modules
	var serve func(body []byte) error
	switch name {
	case api.SubjectOperatorsList:
		serve = outsideTurn(c, from, m.list)
	case api.SubjectOperatorsAdd:
		serve = outsideTurn(c, from, m.add)
	case api.SubjectOperatorsUpload:
		serve = outsideTurn(c, from, m.upload)
	case api.SubjectOperatorsRemove:
		serve = outsideTurn(c, from, m.remove)
	}
	switch {
	case name != api.SubjectOperatorsList && from.user != nil && !from.user.Operators:
		return fmt.Errorf("%w: the user %q may not add or remove types of operator; log in as another, or give it operators: true in the node's users", access.ErrForbidden, from.user.Name)
	case c.draining || m.ctx.Err() != nil:
		return errDraining
	case m.requests >= maxModuleRequests:
		return mesh.ErrBusy
	}
	m.requests++
	body = bytes.Clone(body)
	m.running.Go(func() {
		err := serve(body)
		c.enter()
		defer c.leave()
		if m.requests--; err != nil && m.ctx.Err() != nil {
			c.fail(from, errDraining)
		} else if err != nil {
			c.fail(from, withRepositoryCode(err))
		}
	})
	return nil
}

// outsideTurn makes a function that reads a request and serves it, and takes a turn only to answer.
func outsideTurn[Request, Reply any](c *core, from asker, serve func(Request) (Reply, error)) func([]byte) error {
	return func(body []byte) error {
		return handle(body, from, func(request Request, _ asker) error {
			reply, err := serve(request)
			if err == nil {
				c.enter()
				defer c.leave()
				answer(c, from, reply)
			}
			return err
		})
	}
}

func withRepositoryCode(err error) error {
	for cause, code := range map[error]api.Code{
		repository.ErrConflict: api.CodeConflict, repository.ErrInUse: api.CodeConflict, repository.ErrNotFound: api.CodeNotFound,
		repository.ErrFull: api.CodeFull, repository.ErrBusy: api.CodeLimit, repository.ErrDisk: api.CodeUnavailable,
	} {
		if errors.Is(err, cause) {
			return &api.Error{Message: err.Error(), Code: code}
		}
	}
	return err
}

func typeReply(t repository.Type) api.OperatorType {
	return api.OperatorType{Type: t.Descriptor.Type, Version: t.Descriptor.Version, Digest: t.Digest, AddedAt: t.AddedAt, CopiedTo: t.CopiedTo}
}

func (m *modules) list(r api.OperatorListRequest) (api.OperatorList, error) {
	if r.Skip < 0 {
		return api.OperatorList{}, fmt.Errorf("skip is %d; give the number of types that have come so far", r.Skip)
	}
	all, usage, size := m.repository.Types(), m.repository.Usage(), 0
	list := api.OperatorList{Types: []api.OperatorType{}, Bytes: usage.Bytes, QuotaBytes: usage.QuotaBytes, DroppedParcels: usage.DroppedParcels}
	for _, t := range all[min(r.Skip, len(all)):] {
		if list.More = size >= typeListBytes; list.More {
			break
		}
		one := typeReply(t)
		one.Descriptor = t.Descriptor.Canonical()
		list.Types, size = append(list.Types, one), size+len(toJSON(one))
	}
	return list, nil
}

func (m *modules) upload(r api.OperatorUploadRequest) (api.OperatorUploadReply, error) {
	return api.OperatorUploadReply{OK: true}, m.repository.Upload(r.Digest, r.Size, r.Offset, r.Data)
}

func (m *modules) add(r api.OperatorAddRequest) (reply api.OperatorAddReply, err error) {
	d, err := operators.ParseDescriptor("descriptor", strings.NewReader(r.Descriptor))
	if err != nil {
		return reply, err
	}
	if slices.Contains(repository.Modules(d), "") {
		return reply, errors.New("a module of the descriptor has no digest; give each implementation the digest of its file, as `weir operators add` does")
	}
	if reply.Missing, err = m.repository.Add(m.ctx, d); err != nil || len(reply.Missing) > 0 {
		return reply, err
	}
	m.core.log.Info("added a type of operator", "type", repository.Name(d), "digest", d.Digest())
	m.awaitSpread()
	added := typeReply(m.repository.Lookup(d))
	return api.OperatorAddReply{Added: &added}, nil
}

func (m *modules) remove(r api.OperatorRemoveRequest) (api.OperatorType, error) {
	left, err := m.repository.Remove(m.ctx, r.Type)
	if err != nil {
		return api.OperatorType{}, err
	}
	m.core.log.Info("removed a type of operator", "type", repository.Name(left.Descriptor), "digest", left.Digest)
	m.awaitSpread()
	return typeReply(left), nil
}

// awaitSpread returns once every reachable node knows this one's notices.
func (m *modules) awaitSpread() {
	known := make(chan struct{})
	m.core.withEngine(func(e *engine.Engine) {
		if e.WhenKnown(m.core.now, func(time.Duration) { close(known) }) != nil {
			close(known) // too many are waiting; the notices spread all the same
		}
	})
	select {
	case <-known:
	case <-time.After(spreadFor):
	case <-m.ctx.Done():
	}
}

// parseWithTypes reads queries that may use the mesh's added types. One that brings a descriptor of its own making is
// refused, since it could pass a module off under another type's name, or without its requirements.
func parseWithTypes(text api.QueryText, types []repository.Type) ([]*operators.Query, error) {
	added := make([]operators.Descriptor, len(types))
	for i, t := range types {
		added[i] = t.Descriptor
	}
	queries, err := operators.Parse(text.File, strings.NewReader(text.Text), added...)
	for _, q := range queries {
		for i := range q.Operators {
			if d := q.Operators[i].Added(); d != nil && !slices.ContainsFunc(types, hasDigest(d.Digest())) {
				return nil, fmt.Errorf("%w: the query %q describes the type %s as no node has it; add that with `weir operators add`, or leave out the query's types",
					operators.ErrInvalid, q.Name, repository.Name(*d))
			}
		}
	}
	return queries, err
}

func hasDigest(digest string) func(repository.Type) bool {
	return func(t repository.Type) bool { return t.Digest == digest }
}
