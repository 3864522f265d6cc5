// Package jet is a store's disk, on JetStream with a sync for every write.
//
// It runs a NATS server of its own that listens nowhere. So no client can reach
// its streams, and after a failed write, from which JetStream does not recover,
// it starts again without a client noticing. A store that is never written to starts none.
package jet

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weir-mesh/weir/internal/store"
)

// The streams. Each takes the subjects that start with its name.
const (
	logStream  = "LOG"
	pageStream = "PAGES"
)

var (
	checkpointStreams = [2]string{"CHECKPOINT-A", "CHECKPOINT-B"}
	allStreams        = []string{logStream, pageStream, checkpointStreams[0], checkpointStreams[1]}
)

// subjectIn has one length for all of a stream's subjects, so that damage to it can be mended. Only pages have an id.
func subjectIn(stream string, id uint64) string { return fmt.Sprintf("%s.%016x", stream, id) }

const (
	// JetStream keeps its files in streamsDir. markFile is beside them, so that both are removed or restored together.
	streamsDir = "jetstream"
	markFile   = "mark"
	// pieceBytes is the most of a checkpoint in one message.
	pieceBytes = 1 << 20
)

// Disk implements store.Disk.
type Disk struct {
	dir    string
	server *jetStream // nil until it is needed
	mark   *os.File
	// pages holds the block of each that the server has. complaints are of its last start.
	pages      map[uint64]int
	complaints []string
}

// New opens nothing yet.
func New(dir string) *Disk { return &Disk{dir: dir} }

// InUse reports whether a store's directory has been written to.
func InUse(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, streamsDir))
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

func (d *Disk) start() error {
	if d.server != nil {
		return nil
	}
	d.tendReserve()
	d.complaints = nil
	var blockOf map[string]int
	for _, name := range allStreams {
		m, err := mend(streamDirIn(d.dir, name))
		if err != nil {
			return err
		}
		if d.complaints = append(d.complaints, m.complaints...); name == pageStream {
			blockOf = m.blockOf
		}
	}
	server, err := startJetStream(d.dir)
	if err != nil {
		return err
	}
	subjects, err := server.subjects(pageStream)
	if err != nil {
		server.close()
		return err
	}
	d.server, d.pages = server, make(map[uint64]int, len(subjects))
	for _, subject := range subjects {
		if id, err := strconv.ParseUint(strings.TrimPrefix(subject, pageStream+"."), 16, 64); err == nil {
			d.pages[id] = blockOf[subject]
		}
	}
	return nil
}

// Close stops the server. The disk starts it again if it is used.
func (d *Disk) Close() (err error) {
	if d.server != nil {
		d.server.close()
	}
	if d.mark != nil {
		err = d.mark.Close()
	}
	d.server, d.mark = nil, nil
	return err
}

// Reopen implements store.Disk.
func (d *Disk) Reopen() error {
	_ = d.Close() // the mark is only a hint
	return d.start()
}

// SetAside implements store.Disk.
func (d *Disk) SetAside() (string, error) {
	_ = d.Close()                                                // the mark is only a hint
	_ = os.Remove(filepath.Join(d.dir, streamsDir, reserveFile)) // it only takes space
	aside := filepath.Join(d.dir, "damaged-"+time.Now().UTC().Format("20060102T150405.000"))
	return aside, os.Rename(filepath.Join(d.dir, streamsDir), aside)
}

// Load implements store.Disk.
func (d *Disk) Load() (c store.Contents, err error) {
	if !InUse(d.dir) {
		return c, nil
	}
	if err := d.start(); err != nil {
		return c, err
	}
	c.Mark, _ = os.ReadFile(d.markPath()) // without it, only a log that was cut short goes unnoticed
	if len(c.Mark) > 0 {
		c.Mark = c.Mark[1:min(1+int(c.Mark[0]), len(c.Mark))]
	}
	for i, stream := range checkpointStreams {
		pieces, _, err := d.server.all(stream)
		if err != nil {
			return c, err
		}
		c.Checkpoints[i] = bytes.Join(pieces, nil)
	}
	c.Pages, c.Complaints = slices.Sorted(maps.Keys(d.pages)), d.complaints
	c.Log, c.Position, err = d.server.all(logStream)
	return c, err
}

func (d *Disk) markPath() string { return filepath.Join(d.dir, streamsDir, markFile) }

// Mark implements store.Disk. The file holds the mark behind its length, and is never shortened.
func (d *Disk) Mark(mark []byte) (err error) {
	if d.mark == nil {
		if d.mark, err = os.OpenFile(d.markPath(), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
			return err
		}
	}
	_, err = d.mark.WriteAt(append([]byte{byte(len(mark))}, mark...), 0)
	return err
}

// Append implements store.Disk.
func (d *Disk) Append(record []byte) (uint64, error) {
	if err := d.start(); err != nil {
		return 0, err
	}
	return d.server.publish(logStream, 0, record)
}

// Trim implements store.Disk.
func (d *Disk) Trim(position uint64) error {
	if err := d.start(); err != nil {
		return err
	}
	if position > 0 {
		position++
	}
	d.tendReserve()
	return d.server.purge(logStream, "", position)
}

// WriteCheckpoint implements store.Disk.
func (d *Disk) WriteCheckpoint(which int, checkpoint []byte) error {
	if err := d.start(); err != nil {
		return err
	}
	stream := checkpointStreams[which]
	if err := d.server.purge(stream, "", 0); err != nil {
		return err
	}
	for piece := range slices.Chunk(checkpoint, pieceBytes) {
		if _, err := d.server.publish(stream, 0, piece); err != nil {
			return err
		}
	}
	return nil
}

// WritePage implements store.Disk.
func (d *Disk) WritePage(id uint64, page []byte) error {
	if err := d.start(); err != nil {
		return err
	}
	_, err := d.server.publish(pageStream, id, page)
	if err == nil {
		d.pages[id] = d.server.streams[pageStream].names.last
	}
	return err
}

// ReadPage implements store.Disk. A page is missing only if a new start, which mends the blocks, does not find it.
func (d *Disk) ReadPage(id uint64) ([]byte, error) {
	page, err := d.readPage(id)
	if errors.Is(err, errNoMessage) {
		_ = d.Close() // the mark is only a hint
		return d.readPage(id)
	}
	return page, err
}

func (d *Disk) readPage(id uint64) ([]byte, error) {
	if err := d.start(); err != nil {
		return nil, err
	}
	block, ok := d.pages[id]
	if !ok {
		return nil, store.ErrMissing
	}
	return streamDirIn(d.dir, pageStream).read(block, subjectIn(pageStream, id))
}

// RemovePage implements store.Disk.
func (d *Disk) RemovePage(id uint64) error {
	if err := d.start(); err != nil {
		return err
	}
	delete(d.pages, id)
	return d.server.purge(pageStream, subjectIn(pageStream, id), 0)
}

// Space implements store.Disk.
func (d *Disk) Space() (store.Space, error) {
	space, err := spaceOf(d.dir)
	if err != nil {
		return space, fmt.Errorf("cannot tell the free space in %s: %w", d.dir, err)
	}
	return space, nil
}
