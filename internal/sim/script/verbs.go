package script

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/sheet"
)

// maxDelay is the most that a topology may give a link.
const maxDelay = time.Hour

var errForm = errors.New("has the wrong arguments")

type verb struct {
	name, form string
	read       func(args []string) (Action, error)
}

var verbs = []verb{
	{"cut", "A B [silent|closed]", readCut},
	{"heal", "[A B]", readHeal},
	{"loss", "[A B] PERCENT%", readLoss},
	{"delay", "A B DURATION", readDelay},
	{"partition", "NODE… or PERCENT%", withNodes(func(n Nodes) Action { return Partition{n} })},
	{"crash", "NODE… or PERCENT%", withNodes(func(n Nodes) Action { return Crash{n} })},
	{"leave", "NODE… or PERCENT%", withNodes(func(n Nodes) Action { return Leave{n} })},
	{"restart", "[NODE…]", func(args []string) (Action, error) { return Restart{names(args)}, nil }},
	{"join", "NODE PEER DURATION [PEER DURATION]…", readJoin},
	{"subscribe", "NODE SUBJECT [--FLAG VALUE]…", readSubscribe},
	{"publish", "NODE SUBJECT [DATA] [--FLAG VALUE]…", readPublish},
}

func verbNames() string {
	all := make([]string, len(verbs))
	for i, v := range verbs {
		all[i] = v.name
	}
	return strings.Join(all, ", ")
}

func readCut(args []string) (Action, error) {
	closed := len(args) == 3 && strings.EqualFold(args[2], "closed")
	if closed || len(args) == 3 && strings.EqualFold(args[2], "silent") {
		args = args[:2]
	}
	if len(args) != 2 {
		return nil, errForm
	}
	ends, err := readEnds(args)
	return Cut{ends, closed}, err
}

func readHeal(args []string) (Action, error) {
	ends, err := readEnds(args)
	return Heal{ends}, err
}

func readLoss(args []string) (Action, error) {
	if len(args) == 0 {
		return nil, errForm
	}
	ends, err := readEnds(args[:len(args)-1])
	if err != nil {
		return nil, err
	}
	share, err := ReadShare(args[len(args)-1])
	if share == 1 {
		err = errors.New("a link that loses everything is cut; use cut, or give less than 100%")
	}
	return Loss{ends, share}, err
}

func readDelay(args []string) (Action, error) {
	if len(args) != 3 {
		return nil, errForm
	}
	ends, err := readEnds(args[:2])
	if err != nil {
		return nil, err
	}
	delay, err := readLinkDelay(args[2])
	return Delay{ends, delay}, err
}

func readJoin(args []string) (Action, error) {
	if len(args) < 3 || len(args)%2 == 0 {
		return nil, errForm
	}
	j := Join{Node: args[0]}
	for args = args[1:]; len(args) > 0; args = args[2:] {
		delay, err := readLinkDelay(args[1])
		if err != nil {
			return nil, err
		}
		j.Peers = append(j.Peers, Peer{args[0], delay})
	}
	return j, nil
}

func withNodes(action func(Nodes) Action) func([]string) (Action, error) {
	return func(args []string) (Action, error) {
		switch all := strings.Join(args, " "); {
		case !strings.Contains(all, "%") && len(names(args)) > 0:
			return action(Nodes{Names: names(args)}), nil
		case len(args) == 1:
			share, err := ReadShare(all)
			return action(Nodes{Share: share}), err
		}
		return nil, errForm
	}
}

// names may have commas between them.
func names(args []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " "))
}

func readEnds(args []string) (Ends, error) {
	switch {
	case len(args) == 0:
		return Ends{}, nil
	case len(args) != 2 || args[0] == "":
		return Ends{}, errForm
	}
	return Ends{args[0], args[1]}, nil
}

func readLinkDelay(text string) (time.Duration, error) {
	delay, err := time.ParseDuration(text)
	if err != nil || delay < 0 || delay > maxDelay {
		return 0, fmt.Errorf("%s is not a link's delay; give one from 0s to 1h with its unit, such as 20ms", sheet.Quote(text))
	}
	return delay, nil
}

// ReadShare reads a percentage such as 20%, as a number from 0 to 1.
func ReadShare(text string) (float64, error) {
	number, marked := strings.CutSuffix(text, "%")
	if percent, err := strconv.ParseFloat(number, 64); marked && err == nil && percent >= 0 && percent <= 100 {
		return percent / 100, nil
	}
	return 0, fmt.Errorf("%s is not a share; give one from 0%% to 100%%, such as 2.5%%", sheet.Quote(text))
}
