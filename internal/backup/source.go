package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/recordfile"
	"github.com/weir-mesh/weir/internal/repository"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/storedir"
)

// Journal is the disk of a store that may be backed up while it is in use.
type Journal struct {
	store.Disk
	mu sync.Mutex
	// uncopied holds the pages that a backup has yet to read. It is true of those that the store has removed meanwhile.
	uncopied map[uint64]bool
}

// Run does one of the store's jobs, between which a backup reads.
func (j *Journal) Run(job *store.Job) {
	j.mu.Lock()
	defer j.mu.Unlock()
	job.Run(j)
}

// RemovePage waits for a backup. Should the node die first, its next start removes the page.
func (j *Journal) RemovePage(id uint64) error {
	if _, wanted := j.uncopied[id]; wanted {
		j.uncopied[id] = true
		return nil
	}
	return j.Disk.RemovePage(id)
}

func (j *Journal) readPage(id uint64) ([]byte, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.ReadPage(id)
}

func (j *Journal) releasePage(id uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.uncopied[id] {
		_ = j.Disk.RemovePage(id) // the store's next job meets the same fault
	}
	delete(j.uncopied, id)
}

// Records is a recordfile.DB.
type Records interface {
	sync.Locker
	Each(visit func(key, value []byte)) (damaged []string, err error)
}

// Source is a store that this process has locked. It serves one backup at a time.
type Source struct {
	Dir     string
	Journal *Journal
	// Queries and MQTT are nil unless they are open already.
	Queries, MQTT Records
}

// instant is all that can change of a store, but for the pages, which only come and go.
type instant struct {
	store.Contents
	queries, mqtt list
}

// freeze stops the three writers together, so what it reads is what a crash could have left. Each goes on once its part is read.
func (s Source) freeze() (now instant, err error) {
	queries, mqtt := s.Queries, s.MQTT
	for _, file := range []struct {
		records *Records
		name    string
	}{{&queries, storedir.QueriesFile}, {&mqtt, storedir.MQTTFile}} {
		if *file.records == nil {
			db := recordfile.New[recordfile.Plain](filepath.Join(s.Dir, file.name))
			defer db.Close()
			*file.records = db
		}
		(*file.records).Lock()
	}
	j := s.Journal
	j.mu.Lock()
	now.Contents, err = j.Load()
	j.uncopied = make(map[uint64]bool, len(now.Pages))
	for _, id := range now.Pages {
		j.uncopied[id] = false
	}
	j.mu.Unlock()
	return now, cmp.Or(err, readAndUnlock(mqtt, &now.mqtt), readAndUnlock(queries, &now.queries))
}

// readAndUnlock leaves out the damaged records, as a start does.
func readAndUnlock(records Records, into *list) error {
	defer records.Unlock()
	_, err := records.Each(func(key, value []byte) { into.add(key, value) })
	return err
}

// write ends with a failureEntry if the store cannot be read.
func (s Source) write(w io.Writer) error {
	self, unreadable := identity.Read(s.Dir)
	a, err := newWriter(w, Manifest{Format: format, StoreFormat: identity.Format, Node: cmp.Or(self.Name, "unknown"), Taken: time.Now().UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	if err := cmp.Or(unreadable, s.addAll(a)); err != nil {
		_ = a.add(failureEntry, []byte(err.Error())) // it fails too if the fault is the reader's
		return err
	}
	return a.finish()
}

func (s Source) addAll(a *writer) error {
	if err := s.addChanging(a); err != nil {
		return err
	}
	for _, name := range []string{identity.RecordFile, storedir.ReplyKeyFile, pki.ListFile} {
		data, err := os.ReadFile(filepath.Join(s.Dir, name))
		if err == nil {
			err = a.add(name, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return repository.EachFile(s.Dir, func(name string, data []byte) error { return a.add(operatorEntries+name, data) })
}

func (s Source) addChanging(a *writer) error {
	now, err := s.freeze()
	for i, checkpoint := range now.Checkpoints {
		if err == nil && len(checkpoint) > 0 {
			err = a.add(fmt.Sprint(checkpointEntries, i), checkpoint)
		}
	}
	for _, id := range now.Pages {
		if err == nil {
			err = s.addPage(a, id)
		}
		s.Journal.releasePage(id)
	}
	if err == nil && len(now.Mark) > 0 {
		err = a.add(markEntry, now.Mark)
	}
	if err != nil {
		return err
	}
	var log list
	for _, record := range now.Log {
		log.add(record)
	}
	return cmp.Or(a.addList(logEntries, log), a.addList(queryEntries, now.queries), a.addList(mqttEntries, now.mqtt))
}

// addPage leaves out one that the disk has lost. The restored node reports that as this one does.
func (s Source) addPage(a *writer, id uint64) error {
	page, err := s.Journal.readPage(id)
	switch {
	case errors.Is(err, store.ErrMissing):
		return nil
	case err != nil:
		return err
	}
	return a.add(fmt.Sprint(pageEntries, id), page)
}
