package operators

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/subject"
)

var validToken = regexp.MustCompile(`^\{[A-Za-z_][A-Za-z0-9_-]*\}$`)

func checkSubject(s string, published bool) error {
	check := subject.CheckPattern
	if published {
		check = subject.CheckLiteral
	}
	if err := check(s); err != nil {
		return err
	}
	if !natsevent.CanBeKept(s) {
		return fmt.Errorf("%.64q is reserved for the system; choose another", s)
	}
	tokens := tokensOf(s)
	for i, token := range tokens {
		switch {
		case !validToken.MatchString(token):
			return fmt.Errorf("%.64q is no token; put a name in braces, alone between dots, as in plant.{tank}.level", token)
		case !published && slices.Contains(tokens[:i], token):
			return fmt.Errorf("the token %s comes twice; rename one, or use *", token)
		}
	}
	return nil
}

// tokensOf lists the parts of a subject that have braces.
func tokensOf(s string) (tokens []string) {
	for part := range strings.SplitSeq(s, ".") {
		if strings.ContainsAny(part, "{}") {
			tokens = append(tokens, part)
		}
	}
	return tokens
}

// checkTokens needs one source with all the tokens, whose subjects then tell which runs there are.
func (q *Query) checkTokens() *fault {
	var bound []string
	for i := range q.Operators {
		if o := &q.Operators[i]; o.Type == "source" {
			if tokens := tokensOf(o.Param("subject")); len(tokens) > len(bound) {
				bound = tokens
			}
		}
	}
	for i := range q.Operators {
		o := &q.Operators[i]
		for _, token := range tokensOf(o.Param("subject")) {
			switch {
			case slices.Contains(bound, token):
			case o.Type == "source":
				return faultIn("subject", fmt.Sprintf("no source has both %s and %s; give one source all the tokens, or use * for this one",
					token, strings.Join(bound, ", "))).of(o)
			default:
				return faultIn("subject", fmt.Sprintf("no source binds the token %s; put it in a source's subject, or write a value here", token)).of(o)
			}
		}
	}
	return nil
}

// feeds reports whether a source would take what a sink publishes, whatever the tokens' values.
func feeds(sink, source *Operator) bool {
	pattern := source.Param("subject")
	for _, token := range tokensOf(pattern) {
		pattern = strings.Replace(pattern, token, "*", 1)
	}
	return subject.Matches(pattern, sink.Param("subject"))
}
