//go:build browser

package browsertest

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"
	"golang.org/x/crypto/bcrypt"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func TestTheDemo(t *testing.T) {
	p := open(t, startDemo(t))
	step := func(name string, do func()) {
		passed := t.Run(name, func(t *testing.T) {
			outer := p.t
			defer func() { p.t = outer }()
			p.t = t
			do()
		})
		if !passed {
			t.FailNow() // each step starts where the last ended
		}
	}
	const uplink, routeToTanks = `.links [data-key="control gateway"]`, `.routes [data-key="tanks"]`

	step("the map shows the full uplink and the operators", func() {
		p.see(uplink, "full")
		p.see(`.graph [data-key="link control gateway"] .queue`, "P1")
		p.see(`.graph [data-key="node tanks"] .operator`, "low-level")
		p.see(`.graph [data-key="node pumps"] .operator`, "low-pressure")
	})
	step("a cut link moves the route", func() {
		p.click(routeToTanks+" a", "tanks")
		p.see(`.on-route[data-key="link control gateway"]`, "")
		p.click(uplink+" button", "Cut")
		p.see(routeToTanks, "mast → gateway")
		p.see(`.on-route[data-key="link control mast"]`, "")
		p.see(uplink+" .badge.bad", "")
		p.click(uplink+" button", "Repair")
		p.see(`.on-route[data-key="link control gateway"]`, "")
	})
	step("a throttled link carries less", func() {
		p.click(uplink+" a", "")
		p.click(".panel .choice button", "256 k")
		p.await(`/^2\d\d kbit/.test(document.querySelector(%s).textContent)`, uplink+" .load")
		p.click(".panel .choice button", "Normal")
		p.see(uplink+" .load", "Mbit/s")
	})
	step("a leak closes the valve", func() {
		p.click("button", "Start a leak")
		p.visit("/subjects")
		p.see(".list a", "plant.tank1.valve")
	})
	step("a subject is charted", func() {
		p.click(".list a", "plant.tank1.pressure")
		p.await(`document.querySelector(".chart canvas") && Number(document.querySelector(".legend b").textContent) > 0`)
		p.see(".events code", `{"value":`)
	})
	step("a subscription says why it gets nothing", func() {
		p.click("nav a", "Subscriptions")
		p.click(".list a", "pump-balancer")
		p.see(".verdicts .bad", "plant.pump1.vibration")
		p.see(".verdicts p", "10ms")
	})
	step("an alarm is traced hop by hop", func() {
		p.click("nav a", "Traces")
		p.write(".traces input", "plant.*.alarm")
		p.press(kb.Enter)
		p.see(".waterfall .transit", "tanks → gateway")
		p.see(".waterfall .wait", "waited for the link to")
	})
	step("a query is checked, placed, changed and stopped", func() {
		p.expectError("/v1/queries/high") // it may be asked about as it stops
		const query = "name: high\noperators:\n  level: {type: source, subject: plant.tank1.level}\n" +
			"  high: {type: %s, in: level, where: value > %d}\n  out: {type: sink, in: high, subject: plant.tank1.high%s}\n"
		p.click("nav a", "Queries")
		p.write("textarea", fmt.Sprintf(query, "fliter", 90, ""))
		p.see(".verdict", `did you mean "filter"`)
		p.see(".verdict button", "Line 4")
		p.see(".editor .fault", "fliter")
		p.see("button:disabled", "Submit")

		p.write("textarea", fmt.Sprintf(query, "filter", 90, ""))
		p.see(`.vertex[data-key="high"]`, "value > 90")
		p.click("button", "Submit")
		p.see(`.vertex[data-key="high"] .host`, "tanks")
		p.see(`.vertex[data-key="out"] .host`, "control")
		p.click("nav a", "Mesh")
		p.see(`.graph [data-key="node tanks"] .operator`, "high, of the query high")

		p.visit("/queries?name=high")
		p.see(".verdict", "as it runs")
		p.write("textarea", fmt.Sprintf(query, "filter", 50, ""))
		p.see(".verdict", "high.where=value > 50")
		p.click("button", "Apply changes")
		p.see(".verdict", "as it runs")
		p.see(".editor .lines", "value > 50")

		p.write("textarea", fmt.Sprintf(query, "filter", 50, ", node: mast"))
		p.click("button", "Restart with changes")
		p.click("dialog button", "Restart")
		p.see(`.vertex[data-key="out"] .host`, "mast")

		p.click("button", "Stop")
		p.click("dialog button", "Stop")
		p.see("h2", "New query")
		p.seeNo(".list .title", "high")
		p.click(".list a", "leak")
		p.see(".verdict", "as it runs") // so its text has survived being laid out
	})
	step("every view fits a narrow screen", func() {
		p.emulate(360, 740, "dark")
		for view, part := range map[string]string{
			"mesh?link=control+gateway": ".panel .chart", "subjects?subject=plant.>": ".events", "subscriptions?name=low-level": ".verdicts",
			"traces?subject=plant.*.alarm": ".waterfall", "queries?name=leak": ".vertex",
		} {
			p.visit("/" + view)
			p.see(part, "")
			p.await("document.documentElement.scrollWidth <= 360")
		}
	})
}

func TestMarkupShowsAsText(t *testing.T) {
	const (
		subject = `plant.<b>bold</b>.<img/src=x/onerror=alert(1)>`
		source  = `<script>alert(2)</script>`
		payload = `<img src="/x" onerror="alert(3)"><b>bold</b>`
	)
	mesh := startLab(t, "field,constructor,1\n") // a name that every JavaScript object has
	here := mesh.Conn("constructor")
	inbox := nats.NewInbox()
	if _, err := here.Subscribe(inbox, func(*nats.Msg) {}); err != nil {
		t.Fatal(err)
	}
	request := api.SubRequest{Name: "panel", Subject: subject, Deliver: inbox, Require: api.Require{"where": `note != "<b>bold</b>"`}}
	if _, err := api.Call[api.SubReply](testmesh.Context(t), here, api.SubjectSub, request); err != nil {
		t.Fatal(err)
	}
	every(t, 100*time.Millisecond, func() {
		_ = mesh.Conn("field").PublishMsg(&nats.Msg{Subject: subject, Data: fmt.Appendf(nil, `{"note":%q,"<b>x</b>":1,"y":2}`, payload), Header: nats.Header{
			"ce-specversion": {"1.0"}, "ce-id": {payload}, "ce-source": {source}, "ce-type": {"t"}, "ce-datacontenttype": {"application/json"},
			"traceparent": {"00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"},
		}})
	})

	p := open(t, mesh.Node("constructor").HTTPURL())
	seeAsText := func(selector string, texts ...string) {
		t.Helper()
		for _, text := range texts {
			p.see(selector, text)
		}
		p.await(`!document.querySelector("main img, main script, main b b") && !`+finding+`?.textContent.match(/^bold$/)`, "main b", "bold")
	}
	p.see(".graph .node", "constructor")
	p.click("nav a", "Subjects")
	p.click(".list a", subject)
	seeAsText(".detail", subject, "<b>x</b>", `<img src=\"/x\" onerror=\"alert(3)\">`)
	seeAsText(".events", "script")
	p.visit("/subscriptions?name=panel")
	seeAsText(".detail", subject, source, `note != "<b>bold</b>"`)
	p.visit("/traces?subject=" + url.QueryEscape(subject))
	seeAsText(".detail", subject, source, payload)
	p.visit("/queries")
	p.write("textarea", "name: q\noperators:\n  a: {type: source, subject: x}\n  __proto__: {type: '<b>bold</b>', in: a}\n")
	seeAsText(".verdict", "Line 4")
	seeAsText(".editor", "<b>bold</b>")
}

func TestTheKeyboardIsEnough(t *testing.T) {
	p := open(t, startLab(t, "field,control,1\n").Node("control").HTTPURL())
	p.see(".links button", "Cut")
	tabTo := func(selector string) {
		t.Helper()
		p.do(`window.reached = false; addEventListener("focusin", e => window.reached = e.target.matches(%s))`, selector)
		for range 40 {
			if p.press(kb.Tab); p.holds("window.reached") {
				return
			}
		}
		t.Fatalf("Tab never reaches %s", selector)
	}
	tabTo(`[aria-label^="Switch"]`)
	p.press(kb.Enter)
	p.await(`getComputedStyle(document.documentElement).colorScheme === "dark"`)
	tabTo(`.graph [data-key="node field"]`)
	p.press(kb.Enter)
	p.see(".panel h2", "field")
	tabTo(".links button")
	p.press(kb.Enter)
	p.see(".links .badge.bad", "")
	p.see(".links button:focus", "Repair") // the focus has outlived the updates
}

func TestAHiddenPageAsksNothing(t *testing.T) {
	mesh := startLab(t, "field,control,1\n")
	awaitSubscriptions := func(want int) {
		t.Helper()
		testmesh.Eventually(t, fmt.Sprint("the field knows of ", want, " subscriptions"), func() bool {
			return testmesh.Status(t, mesh.Node("field")).Subscriptions.Remote == want
		})
	}
	p := open(t, mesh.Node("control").HTTPURL())
	setHidden := func(hidden bool) {
		p.do(fmt.Sprintf(`Object.defineProperty(document, "hidden", {value: %v, configurable: true}); document.dispatchEvent(new Event("visibilitychange"))`, hidden))
	}
	p.visit("/subjects?subject=plant.>")
	p.see(".detail .badge", "watching")
	awaitSubscriptions(1)

	setHidden(true)
	p.do(`window.asked = 0; window.fetch = (real => (...request) => (window.asked++, real(...request)))(window.fetch)`)
	awaitSubscriptions(0)
	if p.linger(4); !p.holds("window.asked === 0") {
		t.Error("the hidden page went on asking")
	}
	setHidden(false)
	awaitSubscriptions(1)
}

func TestALeakUnderUpWaitsForAQuery(t *testing.T) {
	p := open(t, startLab(t, "field,control,1\n").Node("control").HTTPURL())
	p.click("button", "Start a leak")
	p.click(".strip a", "Submit the leak query")
	p.see(".verdict", "7 operators")
	p.click("button", "Submit")
	p.see("h2", "leak")
	p.visit("/subjects")
	p.see(".list a", "plant.tank1.valve")
	p.visit("/mesh")
	p.see(".tank button", "Start a leak")
}

func startWithUsers(t *testing.T) *broker.Node {
	hash, err := bcrypt.GenerateFromPassword([]byte("größe"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	all := broker.Subjects{Allow: []string{">"}}
	return startNode(t, broker.Config{Name: "control", Users: []broker.User{
		{Name: "viewer", PasswordHash: string(hash), Subscribe: broker.Subjects{Allow: []string{"plant.>"}}},
		{Name: "admin", TokenHash: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("sesame"))), Publish: all, Subscribe: all, Queries: true},
	}})
}

func TestANodeWithUsersAsksForALogin(t *testing.T) {
	node := startWithUsers(t)
	p := open(t, node.HTTPURL())
	p.expectError("401")
	p.write("[name=user]", "viewer")
	p.write("[name=password]", "wrong")
	p.press(kb.Enter)
	p.see("[role=alert]", "no such user and password")
	p.write("[name=password]", "größe")
	p.press(kb.Enter)
	p.see("h3", "no links yet")
	p.seeNo("button", "leak")

	p.expectError("403")
	p.visit("/subjects?subject=payroll.>")
	p.see(".detail", "may not subscribe")
	p.visit("/queries")
	p.see("h3", "viewer may not manage queries")

	p.click("button", "Log out viewer")
	p.click(".choice button", "Token")
	p.write("[name=token]", "sesame")
	p.press(kb.Enter)
	p.see(".verdict", "Valid")

	p.expectError("net::ERR_")
	p.expectError("503")
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
	p.see(".banner", "does not answer")
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.requests, func(address string) bool { return strings.Contains(address, "sesame") }) {
		t.Error("the token was part of an address")
	}
}
