package script

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/sheet"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/qos"
)

const maxSourceBytes = 256

var (
	offerFlags = []string{"priority", "maxlatency", "validity", "supersede", "delivery", "paths", "quality", "period", "bandwidth"}
	trustFlags = []string{"confidentiality", "confidential", "sign", "signed-by"}
)

// readFlags hands set each --name value or --name=value, and returns the other words.
func readFlags(args []string, set func(name, value string) error) (rest []string, err error) {
	for len(args) > 0 {
		word := args[0]
		args = args[1:]
		flag, isFlag := strings.CutPrefix(word, "--")
		name, value, hasValue := strings.Cut(flag, "=")
		switch {
		case !isFlag:
			rest = append(rest, word)
			continue
		case slices.Contains(trustFlags, name):
			return nil, fmt.Errorf("--%s is not simulated, as these nodes have no groups or keys; leave it out", name)
		case hasValue:
		case name == "supersede" && (len(args) == 0 || args[0] != "true" && args[0] != "false"):
			value = "true"
		case len(args) == 0:
			return nil, fmt.Errorf("%s has no value; add one", sheet.Quote(word))
		default:
			value, args = args[0], args[1:]
		}
		if err := set(name, value); err != nil {
			return nil, err
		}
	}
	return rest, nil
}

func readSubscribe(args []string) (Action, error) {
	var s Subscribe
	rest, err := readFlags(args, func(name, value string) error {
		if name == "name" {
			s.Name = value
			return identity.CheckName(value)
		}
		return s.Need.Set(name, value)
	})
	switch {
	case err != nil:
		return nil, err
	case len(rest) != 2:
		return nil, errForm
	case s.Need.Where != "":
		_, err = filter.CompileCondition(s.Need.Where)
	}
	s.Node, s.Subject = rest[0], rest[1]
	return s, cmp.Or(subject.CheckPattern(s.Subject), s.Need.Check(), err)
}

func readPublish(args []string) (Action, error) {
	p := Publish{Count: 1, Every: time.Second, Offer: qos.Offer{Priority: qos.DefaultPriority}}
	rest, err := readFlags(args, p.set)
	switch {
	case err != nil:
		return nil, err
	case len(rest) < 2 || len(rest) > 3:
		return nil, errForm
	case len(rest) == 3 && p.Size > 0:
		return nil, errors.New("it has both data and --size; leave one out")
	case p.Every > 0 && time.Duration(p.Count-1) > MaxTime/p.Every:
		return nil, errors.New("it would publish for more than 24h; lower --count, or raise --rate")
	case len(rest) == 3:
		p.Data = rest[2]
	}
	p.Node, p.Subject = rest[0], rest[1]
	return p, subject.CheckLiteral(p.Subject)
}

func (p *Publish) set(name, value string) error {
	refuse := func(want string) error { return fmt.Errorf("--%s is %s; give %s", name, sheet.Quote(value), want) }
	switch name {
	case "count":
		count, err := strconv.Atoi(value)
		if p.Count = count; err != nil || count < 1 || count > MaxEvents {
			return refuse(fmt.Sprintf("a whole number from 1 to %d", MaxEvents))
		}
	case "rate":
		rate, err := strconv.ParseFloat(strings.TrimSuffix(value, "/s"), 64)
		if inRange := rate >= 1e-4 && rate <= 1e6; err != nil || !inRange {
			return refuse("the events a second, from 0.0001 to 1000000")
		}
		p.Every = time.Duration(float64(time.Second) / rate)
	case "size":
		size, err := units.ParseSize(value)
		if p.Size = int(size); err != nil || size > api.MaxDataBytes {
			return refuse("a size of up to 1MiB, such as 200B or 4KiB")
		}
	case "source":
		if p.Source = value; value == "" || len(value) > maxSourceBytes || strings.ContainsFunc(value, unicode.IsControl) {
			return refuse(fmt.Sprintf("a name of up to %d bytes", maxSourceBytes))
		}
	default:
		if !slices.Contains(offerFlags, name) {
			return fmt.Errorf("publish has no flag %s; use count, rate, size, source, %s", sheet.Quote("--"+name), strings.Join(offerFlags, ", "))
		}
		return p.Offer.Set(name, value)
	}
	return nil
}
