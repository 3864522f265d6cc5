package mqtt

// line holds packets in their order while the first of them waits for the disk.
type line struct {
	gates []*gate
	bytes int
	// closed is set once a packet cannot be sent. None after it is.
	closed bool
}

// gate is a packet's place in a line. It may have no packet.
type gate struct {
	conn   *Conn
	line   *line
	packet []byte
	// then may be nil. It is called once the packet is on its way.
	then  func()
	bytes int
	holds int
	err   error
}

// add returns a gate that its caller holds. It stands for so many bytes.
func (l *line) add(c *Conn, bytes int) *gate {
	g := &gate{conn: c, line: l, bytes: bytes, holds: 1}
	if !l.closed {
		l.gates, l.bytes = append(l.gates, g), l.bytes+bytes
	}
	return g
}

// send adds a packet that waits only for those before it.
func (l *line) send(c *Conn, packet []byte) {
	g := l.add(c, len(packet))
	g.packet = packet
	g.release(nil)
}

func (l *line) close() { *l = line{closed: true} }

// hold makes the gate wait for one more call.
func (g *gate) hold() func(error) {
	g.holds++
	return g.release
}

// release ends one hold. With an error, the connection ends where the packet would have been sent.
func (g *gate) release(err error) {
	if g.holds--; g.err == nil {
		g.err = err
	}
	c, l := g.conn, g.line
	for len(l.gates) > 0 && l.gates[0].holds == 0 {
		first := l.gates[0]
		if c.closing || c.Congested() {
			c.wake()
		}
		if first.err != nil {
			l.close()
			c.fail(first.err)
			return
		}
		l.gates[0], l.gates, l.bytes = nil, l.gates[1:], l.bytes-first.bytes
		if len(first.packet) > 0 {
			c.write(append(c.out, first.packet...))
		}
		if first.then != nil {
			first.then()
		}
	}
}
