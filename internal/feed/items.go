// Package feed turns arguments, lines and sensor logs into events, and
// publishes them at the pace that the user or the mesh sets.
package feed

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"time"

	"github.com/nats-io/nuid"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/sensorlog"
)

// Item is what differs from one event of a feed to the next.
type Item struct {
	Subject, ID string
	Mark        string    // ends the id of a guaranteed event, if ID alone may not be unique
	Time        time.Time // zero leaves it to the node
	Data        []byte
	ContentType string // unless the Template has one
	Line        int    // where it stands in the input; 0 for an argument
}

// Items is a feed's input. It may go on after a *sensorlog.RowError, and ends
// with any other error.
type Items = iter.Seq2[Item, error]

// Repeat yields the same data count times. See nthID for id.
func Repeat(subject, id string, data []byte, count int) Items {
	return func(yield func(Item, error) bool) {
		item := bodyItem(subject, data)
		for n := 1; n <= count; n++ {
			if item.ID = nthID(id, n); !yield(item, nil) {
				return
			}
		}
	}
}

// Lines yields each line of r, without its line ending. See nthID for id.
func Lines(subject, id string, r io.Reader) Items {
	return func(yield func(Item, error) bool) {
		lines := bufio.NewReaderSize(r, api.MaxEventBytes)
		for n := 1; ; n++ {
			line, err := lines.ReadSlice('\n')
			tooLong := errors.Is(err, bufio.ErrBufferFull)
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
			more := err == nil
			switch {
			case !more && !errors.Is(err, io.EOF):
				yield(Item{}, fmt.Errorf("read line %d: %w", n, err))
			case tooLong:
				cause := fmt.Sprintf("it is too large: the limit is %d bytes with the event's headers", api.MaxEventBytes)
				more = yield(Item{}, &sensorlog.RowError{Line: n, Cause: cause, Remedy: "send at most 1 MiB on one line"}) && more
			case len(line) > 0:
				line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
				item := bodyItem(subject, bytes.Clone(line))
				item.ID, item.Line = nthID(id, n), n
				more = yield(item, nil) && more
			}
			if !more {
				return
			}
		}
	}
}

func bodyItem(subject string, data []byte) Item {
	item := Item{Subject: subject, Data: data}
	if len(data) > 0 {
		item.ContentType = natsevent.ContentType(data)
	}
	return item
}

// nthID keeps ids distinct: id, id-2, id-3 and so on, or a new one if id is empty.
func nthID(id string, n int) string {
	switch {
	case id == "":
		return nuid.Next()
	case n == 1:
		return id
	default:
		return id + "-" + strconv.Itoa(n)
	}
}

func isSkippable(err error) bool {
	return errors.As(err, new(*sensorlog.RowError))
}
