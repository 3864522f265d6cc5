//go:build linux

package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
)

// bare is a client that speaks the NATS protocol itself, and decodes nothing that
// it need not. On two cores the Go clients take as much time as a node does.
type bare struct {
	in      *bufio.Reader
	out     *bufio.Writer
	payload []byte
	// unanswered counts the requests that consume waits for.
	unanswered int
}

func dialBare(b *testing.B, url string, inboxes ...string) *bare {
	conn, err := net.Dial("tcp", testmesh.Address(url))
	check(b, err)
	b.Cleanup(func() { conn.Close() })
	c := &bare{in: bufio.NewReaderSize(conn, 256<<10), out: bufio.NewWriterSize(conn, 256<<10)}
	fmt.Fprint(c.out, `CONNECT {"verbose":false,"headers":true}`+"\r\n")
	for i, inbox := range inboxes {
		fmt.Fprintf(c.out, "SUB %s %d\r\n", inbox, i)
	}
	return c
}

// next sends what is written if it has to wait. The reply subject and the payload are valid until the next call.
func (c *bare) next() (reply, payload []byte, err error) {
	for {
		if c.in.Buffered() == 0 {
			if err := c.out.Flush(); err != nil {
				return nil, nil, err
			}
		}
		line, err := c.in.ReadSlice('\n')
		switch {
		case err != nil:
			return nil, nil, err
		case bytes.HasPrefix(line, []byte("PING")):
			_, _ = c.out.WriteString("PONG\r\n") // Flush reports it
			continue
		case bytes.HasPrefix(line, []byte("INFO")):
			continue
		}
		size, err := strconv.Atoi(string(line[bytes.LastIndexByte(line, ' ')+1 : len(line)-2]))
		if err != nil {
			return nil, nil, fmt.Errorf("the server says %q", line)
		}
		if _, after, ok := bytes.Cut(line, []byte(api.AckPrefix)); ok {
			reply, _, _ = bytes.Cut(after, []byte(" "))
		}
		c.payload = append(append(c.payload[:0], reply...), make([]byte, size+2)...)
		_, err = io.ReadFull(c.in, c.payload[len(reply):])
		return c.payload[:len(reply)], c.payload[len(reply):], err
	}
}

// publish sends the events that readings would, with inFlight awaiting their answers.
func (c *bare) publish(subject, inbox string, count int) error {
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, dataBytes)
	var front strings.Builder
	for name, values := range readings(subject)(0).Header {
		if name != "ce-id" {
			fmt.Fprintf(&front, "%s: %s\r\n", name, values[0])
		}
	}
	var header, line []byte
	for sent, answered := 0, 0; answered < count; answered++ {
		for ; sent < min(count, answered+inFlight); sent++ {
			_, _ = random.Read(data) // it never fails
			header = append(strconv.AppendInt(append(append(append(header[:0], "NATS/1.0\r\n"...), front.String()...), "ce-id: "...), int64(sent), 10), "\r\n\r\n"...)
			line = append(append(append(append(append(line[:0], "HPUB "...), subject...), ' '), inbox...), ' ')
			line = strconv.AppendInt(append(strconv.AppendInt(line, int64(len(header)), 10), ' '), int64(len(header)+len(data)), 10)
			_, _ = c.out.Write(append(append(append(append(line, "\r\n"...), header...), data...), "\r\n"...)) // Flush reports it
		}
		if _, answer, err := c.next(); err != nil {
			return err
		} else if bytes.Contains(answer, []byte(`"error"`)) {
			return fmt.Errorf("the answer is %s", answer)
		}
	}
	return nil
}

func (c *bare) request(subject, inbox string, body []byte) {
	fmt.Fprintf(c.out, "PUB %s %s %d\r\n%s\r\n", subject, inbox, len(body), body)
}

// askForDurable asks for the durable subscription that is named after its subject. Events may come ahead of the answer.
func askForDurable(b *testing.B, url, subject string) *bare {
	c := dialBare(b, url, "_INBOX.events", "_INBOX.replies")
	c.request(api.SubjectSub, "_INBOX.replies",
		fmt.Appendf(nil, `{"subject":%q,"name":%[1]q,"deliver":"_INBOX.events","require":{"delivery":"exactly-once"}}`, subject))
	c.unanswered++
	return c
}

// attachBare takes up such a subscription for which nothing waits.
func attachBare(b *testing.B, url, subject string) *bare {
	c := askForDurable(b, url, subject)
	c.unanswered--
	if _, reply, err := c.next(); err != nil || !bytes.Contains(reply, []byte(`"durable":true`)) {
		b.Fatalf("got %s, %v", reply, err)
	}
	return c
}

// consume returns once so many events are acknowledged on the node's disk.
func (c *bare) consume(count int) error {
	var receipts []byte
	for got := 0; got < count || c.unanswered > 0; {
		receipt, payload, err := c.next()
		switch {
		case err != nil:
			return err
		case len(receipt) > 0:
			got, receipts = got+1, append(append(append(receipts, `,"`...), receipt...), '"')
		case !bytes.HasPrefix(payload, []byte(`{"ok":true`)):
			return fmt.Errorf("the answer is %s", payload)
		default:
			c.unanswered--
		}
		if len(receipts) > 0 && (c.in.Buffered() == 0 || got == count) {
			c.request(api.SubjectAck, "_INBOX.replies", fmt.Appendf(nil, `{"receipts":[%s]}`, receipts[1:]))
			receipts, c.unanswered = receipts[:0], c.unanswered+1
		}
	}
	return nil
}
