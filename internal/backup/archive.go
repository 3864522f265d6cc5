// Package backup copies a store into one file, while its node runs or not, and makes a store of such a file.
//
// The file is a tar archive of what the store holds, and not of its files. docs/store.md describes it.
package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/repository"
	"github.com/weir-mesh/weir/internal/storedir"
)

const format = 1

// The names of entries, or how they begin.
const (
	manifestEntry = "weir-backup.json"
	digestEntry   = "SHA256"
	// failureEntry ends a stream from a node that could not finish. No file has one.
	failureEntry = "failure"

	checkpointEntries = "journal/checkpoint/"
	markEntry         = "journal/mark"
	logEntries        = "journal/log/"
	pageEntries       = "journal/page/"
	queryEntries      = "queries/"
	mqttEntries       = "mqtt/"
	operatorEntries   = "operators/"
)

const (
	// maxEntryBytes is far beyond any page, module or checkpoint.
	maxEntryBytes = 256 << 20
	// listBytes is where a list of records goes on in another entry.
	listBytes = 1 << 20
	// tarBlock is what tar pads an entry to. Two blocks of zeros end an archive.
	tarBlock = 512
)

func isKnown(name string) bool {
	if file, ok := strings.CutPrefix(name, operatorEntries); ok {
		return repository.IsFileName(file)
	}
	switch name {
	case identity.RecordFile, storedir.ReplyKeyFile, pki.ListFile, markEntry, checkpointEntries + "0", checkpointEntries + "1":
		return true
	}
	numbered, _ := regexp.MatchString(`^(journal/log|journal/page|queries|mqtt)/(0|[1-9]\d{0,18})$`, name)
	return numbered
}

// ErrArchive is wrapped by the errors for a file that is no backup which this release can restore.
var ErrArchive = errors.New("the backup cannot be used")

func damaged(how string, args ...any) error {
	return fmt.Errorf("%w: %s; copy it again, or use another", ErrArchive, fmt.Sprintf(how, args...))
}

// Manifest is the first entry.
type Manifest struct {
	Format      int       `json:"format"`
	StoreFormat int       `json:"store_format"`
	Node        string    `json:"node"`
	Taken       time.Time `json:"taken"`
}

type writer struct {
	tar    *tar.Writer
	digest hash.Hash
	taken  time.Time
}

func newWriter(w io.Writer, m Manifest) (*writer, error) {
	digest := sha256.New()
	a := &writer{tar: tar.NewWriter(io.MultiWriter(w, digest)), digest: digest, taken: time.Unix(max(m.Taken.Unix(), 0), 0)}
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	return a, a.add(manifestEntry, append(text, '\n'))
}

func (a *writer) begin(name string, size int) error {
	if size > maxEntryBytes {
		return fmt.Errorf("the store's %s has %d bytes, too many for a backup; stop the node, and copy its directory", name, size)
	}
	return a.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(size), Mode: 0o600, ModTime: a.taken, Format: tar.FormatUSTAR})
}

func (a *writer) add(name string, data []byte) error {
	err := a.begin(name, len(data))
	if err == nil {
		_, err = a.tar.Write(data)
	}
	return err
}

// finish writes the digest of every byte before it.
func (a *writer) finish() error {
	if err := a.begin(digestEntry, 2*sha256.Size); err != nil {
		return err
	}
	if _, err := a.tar.Write(hex.AppendEncode(nil, a.digest.Sum(nil))); err != nil {
		return err
	}
	return a.tar.Close()
}

// list is values, each behind its length, in entries of about listBytes.
type list [][]byte

// add keeps some values in one entry.
func (l *list) add(values ...[]byte) {
	if len(*l) == 0 || len((*l)[len(*l)-1]) >= listBytes {
		*l = append(*l, nil)
	}
	last := &(*l)[len(*l)-1]
	for _, value := range values {
		*last = protowire.AppendBytes(*last, value)
	}
}

func (a *writer) addList(prefix string, l list) error {
	for i, data := range l {
		if err := a.add(fmt.Sprint(prefix, i), data); err != nil {
			return err
		}
	}
	return nil
}

func splitList(name string, data []byte) (values [][]byte, err error) {
	for len(data) > 0 {
		value, n := protowire.ConsumeBytes(data)
		if n < 0 {
			return nil, damaged("its %s is damaged", name)
		}
		values, data = append(values, value), data[n:]
	}
	return values, nil
}

type reader struct {
	Manifest
	raw    io.Reader
	tar    *tar.Reader
	digest hash.Hash
}

func newReader(r io.Reader) (*reader, error) {
	digest := sha256.New()
	a := &reader{raw: r, tar: tar.NewReader(io.TeeReader(r, digest)), digest: digest}
	header, err := a.tar.Next()
	if isFailureToRead(err) {
		return nil, err
	}
	if err != nil || header.Name != manifestEntry && header.Name != failureEntry {
		return nil, fmt.Errorf("%w: it does not begin as one does; give a file that `weir store backup` wrote, and undo any compression first", ErrArchive)
	}
	text, err := a.content(header)
	if err != nil {
		return nil, err
	}
	// The formats count even if the other members have changed their types.
	switch err := json.Unmarshal(text, &a.Manifest); {
	case a.Format > format || a.StoreFormat > identity.Format:
		return nil, fmt.Errorf("%w: it has format %d and store format %d, and this release reads up to %d and %d; use the release that wrote it, or a later one",
			ErrArchive, a.Format, a.StoreFormat, format, identity.Format)
	case err != nil || a.Format < 1 || identity.CheckName(a.Node) != nil:
		return nil, damaged("its %s is damaged", manifestEntry)
	}
	return a, nil
}

// isFailureToRead tells a fault of the source from one of the archive.
func isFailureToRead(err error) bool {
	return err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, tar.ErrHeader) &&
		!errors.Is(err, tar.ErrFieldTooLong) && !errors.Is(err, tar.ErrInsecurePath) && !strings.HasPrefix(err.Error(), "archive/tar")
}

func explain(err error) error {
	switch {
	case isFailureToRead(err):
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return damaged("it is cut short")
	}
	return damaged("a header in it is damaged")
}

// content takes memory only for the bytes that come, whatever size the header claims.
func (a *reader) content(h *tar.Header) ([]byte, error) {
	switch {
	case h.Typeflag != tar.TypeReg || len(h.PAXRecords) > 0: // a sparse file would have some
		return nil, damaged("its %.80q is no plain file", h.Name)
	case h.Size > maxEntryBytes:
		return nil, damaged("its %.80q claims %d bytes", h.Name, h.Size)
	}
	data, err := io.ReadAll(a.tar)
	switch {
	case err != nil:
		return nil, explain(err)
	case h.Name == failureEntry:
		return nil, fmt.Errorf("the store cannot be read: %.1000s", data)
	}
	return data, nil
}

// each visits the entries after the manifest. Only if it returns nil were they whole.
func (a *reader) each(visit func(name string, data []byte) error) error {
	for seen := map[string]bool{}; ; {
		header, err := a.tar.Next()
		if err != nil {
			return explain(err)
		}
		digest := a.digest.Sum(nil)
		data, err := a.content(header)
		switch name := header.Name; {
		case err != nil:
			return err
		case name == digestEntry && string(data) != hex.EncodeToString(digest):
			return damaged("its checksum is wrong")
		case name == digestEntry && !seen[identity.RecordFile]:
			return damaged("it has no %s", identity.RecordFile)
		case name == digestEntry:
			return a.checkEnd()
		case !isKnown(name) || seen[name]:
			return damaged("its %.80q has no place in a store", name)
		}
		seen[header.Name] = true
		if err := visit(header.Name, data); err != nil {
			return err
		}
	}
}

// checkEnd reads what follows the digest, so that no byte of a file goes unchecked.
func (a *reader) checkEnd() error {
	zeros := make([]byte, 3*tarBlock-2*sha256.Size)
	switch rest, err := io.ReadAll(io.LimitReader(a.raw, int64(len(zeros))+1)); {
	case err != nil:
		return explain(err)
	case len(rest) < len(zeros):
		return explain(io.EOF)
	case !bytes.Equal(rest, zeros):
		return damaged("something follows its end")
	}
	return nil
}

// Verify reads a backup to its end.
func Verify(r io.Reader) (Manifest, error) {
	a, err := newReader(r)
	if err != nil {
		return Manifest{}, err
	}
	return a.Manifest, a.each(func(string, []byte) error { return nil })
}
