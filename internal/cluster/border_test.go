package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/leaf"
)

// exchange is what one side says, and what the border then writes to each. A | stands for the end of a line.
type exchange struct{ cluster, node, toCluster, toNode string }

func (b *border) hear(cluster, node string) {
	read := func(text string, handle func(*leaf.Op)) {
		r := leaf.NewReader(strings.NewReader(strings.ReplaceAll(text, "|", "\r\n")), 1<<10)
		for op := new(leaf.Op); r.Read(op) == nil; {
			handle(op)
		}
	}
	read(cluster, func(op *leaf.Op) { b.fromCluster(time.Now(), op) })
	read(node, b.fromNode)
}

func (b *border) play(t *testing.T, script ...exchange) {
	t.Helper()
	for i, e := range script {
		b.hear(e.cluster, e.node)
		shown := strings.NewReplacer("\r\n", "|")
		if toCluster, toNode := shown.Replace(string(b.toCluster)), shown.Replace(string(b.toNode)); toCluster != e.toCluster || toNode != e.toNode {
			t.Fatalf("step %d: got %q for the cluster and %q for the node, want %q and %q", i, toCluster, toNode, e.toCluster, e.toNode)
		}
		b.toCluster, b.toNode = nil, nil
	}
}

func openBorder(terms serverInfo, rights ...string) *border {
	terms.MaxPayload = 512
	b := newBorder(terms, Rights{Publish: access.Subjects{Allow: rights, Deny: []string{"plant.secret"}}, Subscribe: access.Subjects{Allow: []string{">"}}}, "cluster-x", new(traffic))
	b.toCluster, b.toNode = nil, nil
	return b
}

func msg(subjects, body string) string {
	return fmt.Sprintf("LMSG %s %d|%s|", subjects, len(body), body)
}

func TestBorderAsksOnlyForTheUsersSubjects(t *testing.T) {
	b := newBorder(serverInfo{}, Rights{Publish: access.Subjects{Allow: []string{"plant.>", "$KV.>"}}}, "", new(traffic))
	if got, want := string(b.toCluster), "LS+ $WEIR.API.>\r\nLS+ _INBOX.weir.>\r\nLS+ plant.>\r\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	openBorder(serverInfo{}, "plant.>").play(t,
		exchange{cluster: msg("plant.level", "1"), toNode: msg("plant.level", "1")},
		exchange{cluster: msg("plant.secret _INBOX.a", "1") + msg("office.x", "1")},
		exchange{node: "LS+ >|LS+ plant.x|LS+ $LDS.x|"},
	)
}

func TestBorderKeepsWithinTheClustersRightsAndLimits(t *testing.T) {
	b := openBorder(serverInfo{Publish: &access.Subjects{Deny: []string{"office.>"}}, Subscribe: &access.Subjects{Allow: []string{"plant.>"}}}, ">")
	b.play(t,
		exchange{node: msg("office.x", "1") + msg("plant.x", strings.Repeat("x", 513)) + msg("plant.x", "1"), toCluster: msg("plant.x", "1")},
		exchange{node: "LS+ office.x q 1|LS+ plant.x q 2|LS- plant.x q|", toCluster: "LS+ plant.x q 2|LS- plant.x q|"},
	)
	if d := b.traffic.dropped; d[drop.Forbidden] != 1 || d[drop.Oversized] != 1 || b.traffic.out != 1 {
		t.Errorf("got the counts %+v", *b.traffic)
	}
}

func TestBorderAnswersThroughMappedReplies(t *testing.T) {
	openBorder(serverInfo{}, ">").play(t,
		exchange{cluster: "LS+ _R_.a.>|" + msg("ask _R_.a.b", "?"), toNode: msg("ask _INBOX.weir-via._R_.a.b", "?")},
		exchange{node: msg("_INBOX.weir-via._R_.a.b", "!"), toCluster: msg("_R_.a.b", "!")},
		exchange{node: msg("_INBOX.weir-via.$KV.weir.lease", "!")},
		exchange{node: msg("ask $KV.weir.lease", "?"), toCluster: msg("ask", "?")},
	)
}

func TestBorderDeniesNoResponderOfTheCluster(t *testing.T) {
	none := func(name string) string {
		return "HMSG _INBOX.a 34 34|NATS/1.0 503|Nats-Subject: " + name + "|||"
	}
	openBorder(serverInfo{}, ">").play(t,
		exchange{cluster: "LS+ _INBOX.a|LS+ ab|", toNode: "LS+ _INBOX.a|LS+ ab|"},
		exchange{node: none("ab") + none("cd"), toCluster: none("cd")},
	)
}

func TestBorderAsksAgainWhenAnInboxReturns(t *testing.T) {
	const (
		asked  = `{"subject":"a","deliver":"_INBOX.d","name":"n","require":{"delivery":"at-least-once"}}`
		shared = `{"subject":"a","deliver":"_INBOX.d","name":"n","require":{"delivery":"at-least-once","share":"cluster-x/n"}}`
	)
	openBorder(serverInfo{}, ">").play(t,
		exchange{cluster: "LS+ _INBOX.d|" + msg("$WEIR.API.SUB _INBOX.r", asked), toNode: "LS+ _INBOX.d|" + msg("$WEIR.API.SUB _INBOX.r", shared)},
		exchange{cluster: "LS- _INBOX.d|", toNode: "LS- _INBOX.d|"},
		exchange{cluster: "LS+ _INBOX.d|", toNode: "LS+ _INBOX.d|" + msg("$WEIR.API.SUB "+unheardInbox, shared)},
	)
}

func TestBorderAnswersAllThatItTookBeforeItLeaves(t *testing.T) {
	b := openBorder(serverInfo{}, ">")
	b.hear("LS+ _INBOX.r|", "")
	b.leave()
	b.toCluster, b.toNode = nil, nil
	b.play(t,
		exchange{cluster: msg("a _INBOX.r", "1") + "PONG|" + msg("a _INBOX.r", "2"), toNode: msg("a _INBOX.r", "1") + msg("$WEIR.API.FLUSH "+flushedInbox, "")},
		exchange{node: msg("_INBOX.r", "ok") + msg(flushedInbox, "{}"), toCluster: msg("_INBOX.r", "ok") + "PING|"},
		exchange{cluster: "PONG|"},
	)
	if b.leaving != gone {
		t.Errorf("got the stage %d, want it gone", b.leaving)
	}
}

func FuzzBorderLetsNoneOfTheClustersOwnCross(f *testing.F) {
	f.Add("LS+ $JS.API.>|LS+ _INBOX.d|"+msg("$WEIR.API.SUB r", `{"deliver":"_INBOX.d","name":"n"}`)+msg("a $JS.ACK.x", ""), msg("$KV.a b", "1")+"LS+ $SYS.x q 1|")
	f.Fuzz(func(t *testing.T, cluster, node string) {
		b := openBorder(serverInfo{}, ">")
		b.hear(cluster, node)
		b.tendSubscriptions(time.Now())
		for _, written := range [][]byte{b.toCluster, b.toNode} {
			r := leaf.NewReader(strings.NewReader(string(written)), 1<<20)
			for op := new(leaf.Op); r.Read(op) == nil; {
				if name := string(op.Subject); isClustersOwn(name) && !isMappedReply(name) {
					t.Fatalf("%s has crossed", name)
				}
			}
		}
	})
}
