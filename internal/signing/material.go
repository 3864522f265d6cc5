package signing

import (
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"time"
)

// core lists the core attributes in the order of their digest.
var core = [...]string{"id", "source", "specversion", "type", "datacontenttype", "dataschema", "subject", "time"}

// requiredCore is how many of the first in core an event must have.
const requiredCore = 4

// material is what is signed: the extension's verification material, and a
// member of our own, which other verifiers ignore.
type material struct {
	Core       []byte   `json:"core"`
	Ext        []byte   `json:"ext,omitempty"`
	Extensions []string `json:"signedextattrs,omitempty"`
	Scope      *scope   `json:"weir,omitempty"`
}

type scope struct {
	Subject string `json:"subject"`
	// Time is the attribute as written, since Core has it only to the second.
	Time         string `json:"time"`
	SignedMicro  int64  `json:"signed"`
	ExpiresMicro int64  `json:"expires"`
}

// extensions lists, in order, all that a signature must cover beyond the core.
// Verify wants the same list, so that none can be added.
func (a attributes) extensions() []string {
	var names []string
	for name := range a {
		if name != Attribute && name != "traceparent" && name != "tracestate" && !slices.Contains(core[:], name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (a attributes) coreDigest(data []byte) ([]byte, error) {
	digests := make([]byte, 0, (len(core)+1)*sha256.Size)
	for _, name := range core {
		value := a[name]
		if name == "time" && value != "" {
			t, err := time.Parse(time.RFC3339Nano, strings.ToUpper(value))
			if err != nil {
				return nil, errors.New("its time is not in RFC 3339")
			}
			value = t.UTC().Format(time.RFC3339)
		}
		digests = appendDigest(digests, []byte(value))
	}
	return appendDigest(nil, appendDigest(digests, data)), nil
}

func (a attributes) extDigest(names []string) []byte {
	if len(names) == 0 {
		return nil
	}
	digests := make([]byte, 0, len(names)*sha256.Size)
	for _, name := range names {
		digests = appendDigest(digests, []byte(a[name]))
	}
	return appendDigest(nil, digests)
}

func appendDigest(dst, data []byte) []byte {
	digest := sha256.Sum256(data)
	return append(dst, digest[:]...)
}
