package gateway

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/runs"
)

// noEventID is that of an empty cursor.
const noEventID = "0"

// cursor is the receipts of all the events that one stream has sent so far, and is the id of the latest.
// A client that resumes with an id has got just these, so they may be acknowledged, and
// the node needs no memory of the stream. A receipt is a lane, a hyphen and a number in base 36.
// An id is LANE-FIRST.LAST for each run of numbers, joined by underscores.
type cursor map[string]runs.Set

func (c cursor) add(receipt string) {
	lane, text, _ := strings.Cut(receipt, "-")
	if number, err := strconv.ParseUint(text, 36, 64); err == nil {
		numbers := c[lane]
		numbers.Add(number, number)
		c[lane] = numbers
	}
}

func (c cursor) String() string {
	var id []byte
	for _, lane := range slices.Sorted(maps.Keys(c)) {
		for _, run := range c[lane] {
			id = strconv.AppendUint(append(append(append(id, '_'), lane...), '-'), run.First, 36)
			id = strconv.AppendUint(append(id, '.'), run.Last, 36)
		}
	}
	if id == nil {
		return noEventID
	}
	return string(id[1:])
}

// receiptsOf undoes String.
func receiptsOf(id string) (receipts []string, err error) {
	if id == "" || id == noEventID {
		return nil, nil
	}
	for run := range strings.SplitSeq(id, "_") {
		lane, numbers, _ := strings.Cut(run, "-")
		from, to, _ := strings.Cut(numbers, ".")
		_, badLane := strconv.ParseUint(lane, 36, 64)
		first, badFirst := strconv.ParseUint(from, 36, 64)
		last, badLast := strconv.ParseUint(to, 36, 64)
		if badLane != nil || badFirst != nil || badLast != nil || len(lane) > 13 || last < first || last-first >= uint64(api.MaxWindow-len(receipts)) {
			return nil, Refuse(api.CodeBadRequest, "the Last-Event-ID %.80q is none that a node gave; send the stream's latest id: line, not the event's own id", id)
		}
		for n := range last - first + 1 {
			receipts = append(receipts, lane+"-"+strconv.FormatUint(first+n, 36))
		}
	}
	return receipts, nil
}
