package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/operators"
)

const maxSimQueryBytes = 16 << 20

// simQuery is a query, with the file and line that it is from.
type simQuery struct {
	*operators.Query
	place string
}

func readSimQueries(stdin io.Reader, path string, t topology.Topology) (queries []simQuery, err error) {
	var text []byte
	err = readInput(stdin, path, "give --queries a file with one JSON query a line", func(r io.Reader) (err error) {
		if text, err = io.ReadAll(io.LimitReader(r, maxSimQueryBytes+1)); len(text) > maxSimQueryBytes {
			return fmt.Errorf("the file is larger than %d MiB; split it", maxSimQueryBytes>>20)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if path == "-" {
		path = "stdin"
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		place := fmt.Sprintf("%s:%d", path, i+1)
		parsed, err := operators.Parse(path, bytes.NewReader(line))
		if err != nil {
			return nil, fmt.Errorf("%s: %s", place, strings.TrimPrefix(err.Error(), path+":1: "))
		}
		for _, q := range parsed {
			if err := checkPins(q, t); err != nil {
				return nil, fmt.Errorf("%s: %w", place, err)
			}
			queries = append(queries, simQuery{q, place})
		}
	}
	if len(queries) == 0 {
		return nil, fmt.Errorf("%s holds no query; write one as JSON on each line", path)
	}
	return queries, nil
}

func checkPins(q *operators.Query, t topology.Topology) error {
	for _, o := range q.Operators {
		if o.Node != "" && !slices.Contains(t.Nodes, o.Node) {
			return fmt.Errorf("operator %s: there is no node %q; name one of the topology's", o.ID, o.Node)
		}
	}
	return nil
}

func readSimLabels(given []string, t topology.Topology) (map[string]map[string]string, error) {
	labels := map[string]map[string]string{}
	for _, text := range given {
		node, label, _ := strings.Cut(text, ":")
		key, value, ok := strings.Cut(label, "=")
		if !ok || !slices.Contains(t.Nodes, node) {
			return nil, fmt.Errorf("--label is %.80q; give NODE:KEY=VALUE, with a node of the topology", text)
		}
		if labels[node] == nil {
			labels[node] = map[string]string{}
		}
		labels[node][key] = value
	}
	return labels, nil
}

// printSimQueries goes on after a query that is refused.
func printSimQueries(ctx context.Context, w io.Writer, m *sim.Mesh, queries []simQuery, asJSON bool) error {
	settling, err := m.Settle(ctx)
	if err = cmp.Or(err, settling.Err()); err != nil {
		return err
	}
	var refusals []error
	for i, q := range queries {
		switch shown, err := m.Place(ctx, q.Query); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			refusals = append(refusals, fmt.Errorf("%s: query %s: %w", q.place, q.Name, err))
		case asJSON:
			if err := printJSONLine(w, shown); err != nil {
				return err
			}
		default:
			if i > len(refusals) {
				fmt.Fprintln(w)
			}
			printQuery(w, shown)
		}
	}
	return errors.Join(refusals...)
}
