//go:build browser

package browsertest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir-mesh/weir/broker"
)

var (
	pictures = flag.String("pictures", "", "write a screenshot of each view, light and dark, wide and narrow, to this directory")
	readme   = flag.String("readme", "", "write the README's screenshot to this file")
)

func (p *page) save(path string) {
	if err := os.WriteFile(path, result(p, chromedp.CaptureScreenshot()), 0o644); err != nil {
		p.t.Fatal(err)
	}
}

func (p *page) linger(seconds int) {
	p.do(fmt.Sprintf("new Promise(done => setTimeout(done, %d))", 1000*seconds))
}

func (p *page) portray(name string) {
	for _, scheme := range []string{"light", "dark"} {
		for _, size := range [][2]int64{{390, 1500}, {1440, 900}} {
			p.emulate(size[0], size[1], scheme)
			p.linger(1)
			p.save(filepath.Join(*pictures, fmt.Sprintf("%s-%s-%d.png", name, scheme, size[0])))
		}
	}
}

func TestTheREADMEsPicture(t *testing.T) {
	if *readme == "" {
		t.Skip("it needs -readme")
	}
	p := open(t, startDemo(t))
	p.emulate(1440, 876, "light")
	p.visit("/mesh?link=control+gateway")
	p.see(".panel table", "P1")
	p.linger(45) // for the chart to fill
	p.see(".panel table", "P1")
	p.save(*readme)
}

func TestPictures(t *testing.T) {
	if *pictures == "" {
		t.Skip("it needs -pictures")
	}
	t.Run("demo", func(t *testing.T) {
		p := open(t, startDemo(t))
		p.linger(6)
		p.portray("mesh")
		p.visit("/mesh?link=control+gateway")
		p.portray("link")
		p.visit("/subjects?subject=plant.tank1.*")
		p.linger(5)
		p.portray("subjects")
		p.visit("/subscriptions?name=pump-balancer&node=control")
		p.portray("subscriptions")
		p.visit("/traces?subject=plant.>")
		p.click(".choice button", "delivered")
		p.portray("traces")
		p.visit("/queries?name=leak")
		p.portray("query")
		p.visit("/queries")
		p.see(".verdict", "Valid")
		p.write("textarea", "name: high\noperators:\n  level: {type: source, subject: plant.*.level}\n  high: {type: fliter, in: level}\n")
		p.portray("fault")
		p.visit("/mesh?node=tanks")
		p.click(`.links [data-key="control gateway"] button`, "Cut")
		p.click("button", "Start a leak")
		p.see(`.routes [data-key="tanks"]`, "mast")
		p.portray("cut")
	})
	t.Run("large", func(t *testing.T) {
		var table strings.Builder
		for i := 1; i < 36; i++ {
			if fmt.Fprintf(&table, "site-%d,site-%d,%d\n", i/3, i, 2+i%7); i%5 == 0 {
				fmt.Fprintf(&table, "site-%d,site-%d,9\n", i-2, i)
			}
		}
		p := open(t, startLab(t, table.String()).Node("site-0").HTTPURL())
		p.visit("/mesh?node=site-31")
		p.linger(4)
		p.portray("large")
	})
	t.Run("empty", func(t *testing.T) {
		p := open(t, startNode(t, broker.Config{Name: "station"}).HTTPURL())
		for _, view := range []string{"mesh", "subjects", "subscriptions", "traces", "queries"} {
			p.visit("/" + view)
			p.portray("empty-" + view)
		}
	})
	t.Run("login", func(t *testing.T) {
		p := open(t, startWithUsers(t).HTTPURL())
		p.expectError("401")
		p.portray("login")
	})
}
