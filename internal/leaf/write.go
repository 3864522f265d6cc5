package leaf

import (
	"encoding/json"
	"strconv"
)

// The lines that have no arguments.
const (
	PingLine = "PING\r\n"
	PongLine = "PONG\r\n"
)

// Message is a message to write. Its subjects and queues hold no blanks.
type Message struct {
	Subject, Reply string
	// Queues names the queue groups that get it, beside every plain subscriber.
	Queues       []string
	Header, Body []byte
}

// AppendMsg appends a message.
func AppendMsg(dst []byte, m Message) []byte {
	if len(m.Header) > 0 {
		dst = append(dst, "HMSG "...)
	} else {
		dst = append(dst, "LMSG "...)
	}
	dst = append(append(dst, m.Subject...), ' ')
	switch {
	case len(m.Queues) > 0 && m.Reply != "":
		dst = append(dst, "+ "...)
	case len(m.Queues) > 0:
		dst = append(dst, "| "...)
	}
	if m.Reply != "" {
		dst = append(append(dst, m.Reply...), ' ')
	}
	for _, queue := range m.Queues {
		dst = append(append(dst, queue...), ' ')
	}
	if len(m.Header) > 0 {
		dst = append(strconv.AppendInt(dst, int64(len(m.Header)), 10), ' ')
	}
	dst = append(strconv.AppendInt(dst, int64(len(m.Header)+len(m.Body)), 10), "\r\n"...)
	return append(append(append(dst, m.Header...), m.Body...), "\r\n"...)
}

// AppendSub appends interest in a subject.
func AppendSub(dst []byte, subject string) []byte {
	return AppendInterest(dst, Sub, subject, "", 0)
}

// AppendInterest appends a Sub or an Unsub, of a queue group with so many members unless queue is empty.
func AppendInterest(dst []byte, kind Kind, subject, queue string, members int) []byte {
	verb := "LS+ "
	if kind == Unsub {
		verb = "LS- "
	}
	if dst = append(append(dst, verb...), subject...); queue != "" {
		if dst = append(append(dst, ' '), queue...); kind == Sub {
			dst = strconv.AppendInt(append(dst, ' '), int64(members), 10)
		}
	}
	return append(dst, "\r\n"...)
}

// AppendErr appends an error, after which the sender hangs up.
func AppendErr(dst []byte, text string) []byte {
	return append(append(append(dst, "-ERR '"...), text...), "'\r\n"...)
}

// Greeting is the INFO of the end that accepts, or the CONNECT of the end that dials.
type Greeting struct {
	ID       string `json:"server_id,omitempty"`
	Name     string `json:"name,omitempty"`
	User     string `json:"user,omitempty"`
	Password string `json:"pass,omitempty"`
	Headers  bool   `json:"headers,omitempty"`
	// These are for a cluster that is not the node's own. Signature is of its nonce.
	Token     string `json:"auth_token,omitempty"`
	NKey      string `json:"nkey,omitempty"`
	JWT       string `json:"jwt,omitempty"`
	Signature string `json:"sig,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	// A NATS server that dials takes a port for a leaf port only if its INFO has these two.
	ClientID int      `json:"client_id,omitempty"`
	LeafURLs []string `json:"leafnode_urls,omitzero"`
	// MaxPayload is only in an INFO, and Lang only in a client's CONNECT.
	MaxPayload int    `json:"max_payload,omitempty"`
	Lang       string `json:"lang,omitempty"`
	// Weir is the link protocol's version. A plain NATS server has none.
	Weir int `json:"weir,omitempty"`
}

// AppendGreeting appends an Info or a Connect.
func AppendGreeting(dst []byte, kind Kind, g Greeting) []byte {
	verb := "INFO "
	if kind == Connect {
		verb = "CONNECT "
	}
	text, err := json.Marshal(g)
	if err != nil {
		panic(err) // every field has a JSON form
	}
	return append(append(append(dst, verb...), text...), "\r\n"...)
}
