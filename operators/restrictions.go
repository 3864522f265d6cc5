package operators

import (
	"fmt"
	"io"
	"strings"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/yamldoc"
)

const (
	restrictionsKey = "restrictions"
	hostAll         = "all"
	hostNone        = "none"
	// maxRestrictionsBytes is small, since they cross links with each plan.
	maxRestrictionsBytes = 16 << 10
)

// Restrictions are a node's say in the queries that it takes, and in the operators that it runs. The zero value has none.
type Restrictions struct {
	// Host lists the only types that it runs besides sources and sinks, each as [Operator.Is] takes it.
	// With none it runs all, unless HostNone is set.
	Host     []string
	HostNone bool
	// System binds every query.
	System  []Rule
	Domains []Domain
}

// Domain is a department's rules. They bind the queries that name it, that one of
// its users submits, or that may read or write one of its subjects.
type Domain struct {
	Name            string
	Users, Subjects []string
	Rules           []Rule
}

// ParseRestrictions reads the key restrictions of a node's YAML or JSON file, and
// ignores the others. An error starts with the file's name and the line.
func ParseRestrictions(file string, r io.Reader) (Restrictions, error) {
	var all Restrictions
	err := readFile(file, r, func(doc *yamldoc.Node) *fault {
		n := doc.Member(restrictionsKey)
		if n == nil || n.Kind == yamldoc.Null {
			return nil
		}
		f := readMap(n, "{host: none, system: [RULE, …], domains: {…}}", all.readKey)
		if size := len(all.Canonical()); f == nil && size > maxRestrictionsBytes {
			f = faultIn("", fmt.Sprintf("the restrictions take %d bytes as JSON, over the limit of %d; join some rules", size, maxRestrictionsBytes))
		}
		return f.under(restrictionsKey)
	})
	return all, err
}

func (r *Restrictions) readKey(n *yamldoc.Node) (f *fault) {
	switch n.Key {
	case "host":
		switch word := strings.ToLower(strings.TrimSpace(n.Text)); {
		case word == hostNone, word == "false", n.Kind == yamldoc.List && len(n.Children) == 0:
			r.HostNone = true
		case word != hostAll && word != "true":
			r.Host, f = readList(n, checkType)
		}
	case "system":
		r.System, f = readRules(n)
	case "domains":
		f = readMap(n, "{process: {subjects: [plant.>], rules: [RULE, …]}}", r.readDomain)
	default:
		f = faultIn("", unknown("key", n.Key, []string{"host", "system", "domains"}))
	}
	return f
}

func (r *Restrictions) readDomain(doc *yamldoc.Node) *fault {
	if err := identity.CheckName(doc.Key); err != nil {
		return faultIn("", "domain: "+err.Error())
	}
	r.Domains = append(r.Domains, Domain{Name: doc.Key})
	d := &r.Domains[len(r.Domains)-1]
	return readMap(doc, "{subjects: [plant.>], rules: [RULE, …]}", func(n *yamldoc.Node) (f *fault) {
		switch n.Key {
		case "users":
			d.Users, f = readList(n, checkShort)
		case "subjects":
			d.Subjects, f = readList(n, subject.CheckPattern)
		case "rules":
			d.Rules, f = readRules(n)
		default:
			f = faultIn("", unknown("key", n.Key, []string{"users", "subjects", "rules"}))
		}
		return f
	})
}

// Canonical returns one line of JSON that [ParseRestrictions] reads back, or nothing if there are none.
func (r Restrictions) Canonical() string {
	if !r.HostNone && len(r.Host)+len(r.System)+len(r.Domains) == 0 {
		return ""
	}
	w := objectWriter{'{'}
	w.open(restrictionsKey)
	if r.HostNone {
		w.text("host", hostNone)
	} else {
		w.list("host", r.Host)
	}
	w.rules("system", r.System)
	if len(r.Domains) > 0 {
		w.open("domains")
		for _, d := range r.Domains {
			w.open(d.Name)
			w.list("users", d.Users)
			w.list("subjects", d.Subjects)
			w.rules("rules", d.Rules)
			w.close()
		}
		w.close()
	}
	w.close()
	w.close()
	return string(w)
}
