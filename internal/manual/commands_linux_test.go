package manual

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/testproc"
)

func TestMain(m *testing.M) { testproc.Main(m) }

var (
	// A command is a line, or a here-document.
	command = regexp.MustCompile(`(?ms)^[^\n]*<<'EOF'\n.*?^EOF$|^[^\n]+$`)
	// A question changes nothing, so a reader may ask it again.
	question = regexp.MustCompile(`^weir (status|why|trace|sub ls|query show)\b`)
)

// follow types a page's sh blocks. A text block is what the one before it prints.
func follow(t *testing.T, term *terminal, page string) {
	var from int
	var askAgain func()
	for _, b := range Blocks(read(t, page)) {
		switch b.Language {
		case "text":
			term.expect(from, b.Text, askAgain)
		case "sh":
			from = term.position()
			for _, line := range command.FindAllString(b.Text, -1) {
				if strings.HasPrefix(line, "go test") {
					continue // it is running
				}
				term.enter(line)
				if askAgain = nil; question.MatchString(line) {
					askAgain = func() { term.enter(line) }
				}
			}
		}
	}
}

func TestTheReadmesCommandsWork(t *testing.T) {
	if !isolated(t) {
		return
	}
	term := newTerminal(t, root, t.TempDir())
	follow(t, term, "README.md")
	term.expect(0, "… plant.tank1.level 97\n… plant.tank3.level 93\n"+`… the data has no field "value" …`, nil)
	if regexp.MustCompile(`Z +plant.tank2.level`).MatchString(term.screen.String()) {
		t.Error("the reading of tank2 arrived")
	}
}

func TestTheTutorialsCommandsWork(t *testing.T) {
	if !isolated(t) {
		return
	}
	term := newTerminal(t, t.TempDir(), filepath.Dir(testproc.Weir(t)))
	follow(t, term, "docs/tutorial.md")
	traceOf := func(subject string) string {
		return term.await(0, subject+` +priority .*\n.* trace (\w+)`, nil)[1]
	}
	if reading, result := traceOf("plant.tank1.pressure"), traceOf("plant.tank1.valve"); reading != result {
		t.Errorf("the command has the trace %s, and its cause %s", result, reading)
	}
}
