// Package topology reads, writes and generates tables of the links between nodes.
package topology

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/sheet"
)

// ErrInput matches every error that the table's content caused.
var ErrInput = sheet.ErrInput

// MaxLinks is the most that a table may hold.
const MaxLinks = 1 << 20

// Link joins two nodes, the same in both directions.
type Link struct {
	A, B          string
	Delay         time.Duration // one way
	BitsPerSecond int64         // 0 is unlimited
	Cost          int64         // 0 is free
	Line          int           // where the table gives it
}

// Topology is a set of links. Its nodes need not all be connected.
type Topology struct {
	Nodes []string // in order of first appearance
	Links []Link
}

// Read reads a table with the columns a, b, delay_ms and optionally mbit and
// cost, in any order and letter case.
func Read(r io.Reader) (Topology, error) {
	table, err := sheet.NewReader(r, sheet.Options{Expected: isColumnName})
	if err != nil {
		return Topology{}, err
	}
	at, err := findColumns(table)
	if err != nil {
		return Topology{}, err
	}
	records, err := readAll(table)
	if err != nil {
		return Topology{}, err
	}
	amounts := newAmounts(table, at, records)
	b := builder{nodes: map[string]mention{}, links: map[[2]string]int{}}
	for _, record := range records {
		link := Link{A: record.Cells[at.a], B: record.Cells[at.b], Line: record.Line}
		if link.Delay, err = amounts.delay(record); err != nil {
			return Topology{}, err
		}
		if link.BitsPerSecond, err = amounts.bitsPerSecond(record); err != nil {
			return Topology{}, err
		}
		if link.Cost, err = amounts.cost(record); err != nil {
			return Topology{}, err
		}
		if err := b.add(link); err != nil {
			return Topology{}, err
		}
	}
	return b.topology, nil
}

func readAll(table *sheet.Reader) ([]sheet.Record, error) {
	var records []sheet.Record
	for {
		record, err := table.Next()
		switch {
		case errors.Is(err, io.EOF) && len(records) == 0:
			return nil, refuse(0, "the table has no links", "add a row such as pump,gateway,20")
		case errors.Is(err, io.EOF):
			return records, nil
		case err != nil:
			return nil, err
		case len(records) == MaxLinks:
			return nil, refuse(record.Line, fmt.Sprintf("the table has more than %d links", MaxLinks), "use a smaller topology")
		}
		records = append(records, record)
	}
}

func refuse(line int, cause, remedy string) error {
	return &sheet.Error{Line: line, Cause: cause, Remedy: remedy}
}

var nodeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

type mention struct {
	name string
	line int
}

type builder struct {
	topology Topology
	nodes    map[string]mention // the first, by lower-case name
	links    map[[2]string]int  // the line, by the ends in sorted order
}

func (b *builder) add(link Link) error {
	for _, name := range []string{link.A, link.B} {
		if err := b.addNode(name, link.Line); err != nil {
			return err
		}
	}
	if link.A == link.B {
		return refuse(link.Line, fmt.Sprintf("%q is linked to itself", link.A), "name two nodes, or remove the row")
	}
	ends := [2]string{min(link.A, link.B), max(link.A, link.B)}
	if first, ok := b.links[ends]; ok {
		return refuse(link.Line, fmt.Sprintf("%q and %q are already linked on line %d", link.A, link.B, first),
			"a link runs both ways, so remove one of the rows")
	}
	b.links[ends] = link.Line
	b.topology.Links = append(b.topology.Links, link)
	return nil
}

func (b *builder) addNode(name string, line int) error {
	if name == "" {
		return refuse(line, "a node's name is missing", "name a node in both a and b, or remove the row")
	}
	if !nodeName.MatchString(name) {
		return refuse(line, fmt.Sprintf("%s cannot be a node's name", sheet.Quote(name)),
			"use up to 63 of A-Z, a-z, 0-9, - and _, starting with a letter or digit")
	}
	key := strings.ToLower(name)
	first, known := b.nodes[key]
	if !known {
		b.nodes[key] = mention{name, line}
		b.topology.Nodes = append(b.topology.Nodes, name)
	} else if first.name != name {
		return refuse(line, fmt.Sprintf("%q differs only in letter case from %q on line %d", name, first.name, first.line),
			"spell them alike, or give two nodes names that differ in more")
	}
	return nil
}
