package broker

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/yamldoc"
	"github.com/weir-mesh/weir/qos"
)

// meantAsQuality matches a quality gone wrong, such as 1.5, 90%, NaN or precison=0.9.
var meantAsQuality = regexp.MustCompile(`(?i)^\s*([-+]?[\d.,\s]*(e[-+]?\d+)?%?\s*$|[-+]?(nan|inf)\s*$|\w+\s*(:|=$|=[^=]))`)

func (c *Config) readTopics(n *yamldoc.Node) error {
	for _, item := range n.Items() {
		var t Topic
		for _, member := range item.Children {
			if err := t.setKey(member); err != nil {
				return member.Blame(err)
			}
		}
		if err := checkTopic(t, c.Topics); err != nil {
			return item.Member("subject").Blame(err)
		}
		c.Topics = append(c.Topics, t)
	}
	return nil
}

func (t *Topic) setKey(n *yamldoc.Node) error {
	var offer qos.Offer
	var err error
	switch n.Key {
	case "subject":
		t.Subject = strings.TrimSpace(n.Text)
	case "priority":
		err = offer.Set(n.Key, n.Text)
		t.Priority = &offer.Priority
	case "max-priority":
		most, err := strconv.Atoi(strings.TrimSpace(n.Text))
		if err != nil {
			return fmt.Errorf("max-priority is %.64q; give a whole number from 0 to 9", n.Text)
		}
		t.MaxPriority = &most
		return checkMaxPriority(most, nil)
	case "confidentiality":
		t.Confidentiality = strings.TrimSpace(n.Text)
		return group.Check(t.Confidentiality)
	case "maxlatency":
		err = offer.Set(n.Key, n.Text)
		t.MaxLatency = offer.MaxLatency
	case "validity":
		err = offer.Set(n.Key, n.Text)
		t.Validity = offer.Validity
	case "supersede":
		t.Supersede = isSwitchedOn(n)
	case "delivery":
		err = offer.Set(n.Key, n.Text)
		t.Delivery = offer.Delivery
	case "when-full":
		t.DropOldest = n.Text == "drop-oldest"
	case "paths":
		err = offer.Set(n.Key, n.Text)
		t.Paths = offer.Paths
	case "quality":
		t.Quality = n.Text
		return checkTopicQuality(t.Quality)
	case "period":
		err = offer.Set(n.Key, n.Text)
		t.Period = offer.Period
	case "bandwidth":
		err = offer.Set(n.Key, n.Text)
		t.Bandwidth = offer.Bandwidth
	case "trace":
		share, err := strconv.ParseFloat(strings.TrimSpace(n.Text), 64)
		if err != nil {
			return fmt.Errorf("trace is %.64q; give the share of events to sample, such as 0.01", n.Text)
		}
		t.Trace = &share
		return checkTraceShare(share)
	case "time-field":
		t.TimeField = n.Text
	default:
		err = offer.Set(n.Key, n.Text)
	}
	return err
}

func checkTopic(t Topic, earlier []Topic) error {
	if err := subject.CheckPattern(t.Subject); err != nil {
		return fmt.Errorf("topics: %w", err)
	}
	if slices.ContainsFunc(earlier, func(other Topic) bool { return other.Subject == t.Subject }) {
		return fmt.Errorf("the topic %q is given twice; merge the two", t.Subject)
	}
	var offer qos.Offer
	var err error
	if t.Priority != nil {
		err = offer.Set("priority", strconv.Itoa(*t.Priority))
	}
	if t.MaxPriority != nil {
		err = cmp.Or(err, checkMaxPriority(*t.MaxPriority, t.Priority))
	}
	if t.Confidentiality != "" {
		err = cmp.Or(err, group.Check(t.Confidentiality))
	}
	if t.MaxLatency != 0 {
		err = cmp.Or(err, offer.Set("maxlatency", t.MaxLatency.String()))
	}
	if t.Validity != 0 {
		err = cmp.Or(err, offer.Set("validity", t.Validity.String()))
	}
	err = cmp.Or(err, offer.Set("delivery", t.Delivery.String()))
	if t.Paths != 0 {
		err = cmp.Or(err, offer.Set("paths", strconv.Itoa(t.Paths)))
	}
	if t.Quality != "" {
		err = cmp.Or(err, checkTopicQuality(t.Quality))
	}
	if t.Period != 0 {
		err = cmp.Or(err, offer.Set("period", t.Period.String()))
	}
	if t.Bandwidth != 0 {
		err = cmp.Or(err, offer.Set("bandwidth", strconv.FormatInt(t.Bandwidth, 10)))
	}
	if t.Trace != nil {
		err = cmp.Or(err, checkTraceShare(*t.Trace))
	}
	if err != nil {
		return fmt.Errorf("the topic %q: %w", t.Subject, err)
	}
	return nil
}

func checkMaxPriority(most int, priority *int) error {
	switch {
	case most < qos.MinPriority || most > qos.MaxPriority:
		return fmt.Errorf("max-priority is %d; give a whole number from 0 to 9", most)
	case priority != nil && *priority > most:
		return fmt.Errorf("its priority, %d, is above its max-priority, %d; change one of them", *priority, most)
	}
	return nil
}

func (c Config) checkGuaranteesHaveStore() error {
	for _, t := range c.Topics {
		if t.Delivery != qos.AtMostOnce && c.Store == "" {
			return fmt.Errorf("the topic %q promises %v, and the node has no store to keep its events in; give --store a directory", t.Subject, t.Delivery)
		}
	}
	return nil
}

func checkTopicQuality(text string) error {
	_, err := qos.ParseQuality(text)
	if err == nil || meantAsQuality.MatchString(text) {
		return err
	}
	if _, err := filter.CompileNumber(text); err != nil {
		return fmt.Errorf("quality: %w", err)
	}
	return nil
}

func checkTraceShare(share float64) error {
	if share >= 0 && share <= 1 {
		return nil
	}
	return fmt.Errorf("trace is %v; give the share of events to sample, from 0 to 1", share)
}
