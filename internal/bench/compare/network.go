//go:build linux

package main

import "github.com/weir-mesh/weir/internal/netem"

// network is what joins the two sites.
type network interface {
	// within calls f so that the sockets and processes that it makes are at a site.
	within(at site, f func() error) error
	// host is the address of a site's end of the link.
	host(at site) string
	// route returns what the plant must dial to reach an address of the control room.
	route(address string) string
	// carried counts the bytes that the link has delivered from each site.
	carried() [2]int64
}

// direct is loopback with nothing in between. It counts nothing.
type direct struct{}

func (direct) within(_ site, f func() error) error { return f() }
func (direct) host(site) string                    { return loopback }
func (direct) route(address string) string         { return address }
func (direct) carried() [2]int64                   { return [2]int64{} }

// emulated is loopback through the link emulator. All connections share its bottleneck.
type emulated struct {
	direct
	link *netem.Link
}

func (e emulated) route(address string) string {
	e.link.SetTarget(address)
	return e.link.Addr()
}

func (e emulated) carried() (bytes [2]int64) {
	bytes[plant], bytes[control] = e.link.Bytes()
	return bytes
}

// emulate puts the emulator between the sites, with the trial's link.
func (t *trial) emulate() (*netem.Link, error) {
	link, err := netem.Listen("", t.link)
	if err != nil {
		return nil, err
	}
	t.atEnd(link.Close)
	t.network = emulated{link: link}
	return link, nil
}
