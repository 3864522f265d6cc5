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
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/store"
)

// The streams. Each takes the subjects that start with its name.
const (
	logStream  = "LOG"
	pageStream = "PAGES"
)

var checkpointStreams = [2]string{"CHECKPOINT-A", "CHECKPOINT-B"}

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
}

// New opens nothing yet.
func New(dir string) *Disk { return &Disk{dir: dir} }

func (d *Disk) start() (err error) {
	if d.server == nil {
		d.server, err = startJetStream(d.dir)
	}
	return err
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
	_ = d.Close() // the mark is only a hint
	aside := filepath.Join(d.dir, "damaged-"+time.Now().UTC().Format("20060102T150405.000"))
	return aside, os.Rename(filepath.Join(d.dir, streamsDir), aside)
}

// Load implements store.Disk.
func (d *Disk) Load() (c store.Contents, err error) {
	if _, err := os.Stat(filepath.Join(d.dir, streamsDir)); errors.Is(err, fs.ErrNotExist) {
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
	if c.Log, c.Position, err = d.server.all(logStream); err != nil {
		return c, err
	}
	subjects, err := d.server.subjects(pageStream)
	for _, subject := range subjects {
		if id, err := strconv.ParseUint(strings.TrimPrefix(subject, pageStream+"."), 10, 64); err == nil {
			c.Pages = append(c.Pages, id)
		}
	}
	slices.Sort(c.Pages)
	c.Complaints = d.server.log.complaints()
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
	return d.server.publish(logStream+".commit", record)
}

// Trim implements store.Disk.
func (d *Disk) Trim(position uint64) error {
	if err := d.start(); err != nil {
		return err
	}
	if position > 0 {
		position++
	}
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
		if _, err := d.server.publish(stream+".piece", piece); err != nil {
			return err
		}
	}
	return nil
}

func pageSubject(id uint64) string { return fmt.Sprintf("%s.%d", pageStream, id) }

// WritePage implements store.Disk.
func (d *Disk) WritePage(id uint64, page []byte) error {
	if err := d.start(); err != nil {
		return err
	}
	_, err := d.server.publish(pageSubject(id), page)
	return err
}

// ReadPage implements store.Disk.
func (d *Disk) ReadPage(id uint64) ([]byte, error) {
	if err := d.start(); err != nil {
		return nil, err
	}
	page, err := d.server.last(pageStream, pageSubject(id))
	if errors.Is(err, store.ErrMissing) {
		// JetStream says the same of a file that it cannot open just now.
		time.Sleep(50 * time.Millisecond)
		page, err = d.server.last(pageStream, pageSubject(id))
	}
	return page, err
}

// RemovePage implements store.Disk.
func (d *Disk) RemovePage(id uint64) error {
	if err := d.start(); err != nil {
		return err
	}
	return d.server.purge(pageStream, pageSubject(id), 0)
}

// Space implements store.Disk.
func (d *Disk) Space() (store.Space, error) {
	space, err := spaceOf(d.dir)
	if err != nil {
		return space, fmt.Errorf("cannot tell the free space in %s: %w", d.dir, err)
	}
	return space, nil
}
