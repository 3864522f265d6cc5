package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/mqtt"
	"github.com/weir-mesh/weir/internal/recordfile"
	"github.com/weir-mesh/weir/internal/repository"
	"github.com/weir-mesh/weir/internal/safefile"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/jet"
	"github.com/weir-mesh/weir/internal/storedir"
	"github.com/weir-mesh/weir/internal/stream/engine"
)

// clockSlack is how far a backup may seem to be from the future.
const clockSlack = time.Hour

const lostAndFound = "lost+found"

// Restore makes a store in a directory that is empty or absent. After an error the directory is as it was.
func Restore(r io.Reader, dir string, now time.Time) (m Manifest, err error) {
	a, err := newReader(r)
	if err != nil {
		return m, err
	}
	if a.Taken.After(now.Add(clockSlack)) {
		return m, fmt.Errorf("the backup was taken at %s, and this machine's clock says %s; set the clock, by which the node keeps its new events apart from those that its peers have had",
			a.Taken.Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	release, err := claim(dir)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, release(err == nil)) }()
	t := &target{dir: dir, disk: jet.New(dir), random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))}
	if err := errors.Join(a.each(t.put), t.disk.Close()); err != nil {
		return m, err
	}
	return a.Manifest, t.finish(now)
}

// claim locks an empty directory, and marks it so that no node starts on what a crash leaves. It works
// in place, because a store is often a volume of its own. Unless done, release takes everything away again.
func claim(dir string) (release func(done bool) error, err error) {
	if err := checkEmpty(dir); err != nil {
		return nil, err
	}
	// made are the paths that are not there yet, the innermost first.
	var made []string
	for path := filepath.Join(dir, identity.LockFile); isAbsent(path); path = filepath.Dir(path) {
		made = append(made, path)
	}
	lock, err := identity.Lock(dir)
	if err != nil {
		return nil, err
	}
	if names, _ := contents(dir); len(names) > 0 { // a node has come and gone meanwhile
		return nil, errors.Join(notEmpty(dir, names), lock.Close())
	}
	marker := filepath.Join(dir, storedir.RestoringFile)
	release = func(done bool) error {
		if done {
			return errors.Join(giveToOwner(dir), os.Remove(marker), safefile.SyncDir(dir), lock.Close())
		}
		names, err := contents(dir)
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == storedir.RestoringFile }) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
		if err == nil {
			err = os.RemoveAll(marker)
		}
		err = errors.Join(err, lock.Close())
		for _, path := range made {
			err = cmp.Or(err, os.Remove(path))
		}
		return err
	}
	if err := errors.Join(os.WriteFile(marker, nil, 0o600), safefile.SyncDir(dir)); err != nil {
		return nil, errors.Join(err, release(false))
	}
	return release, nil
}

func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path)
}

// contents leaves out what an empty store, and a new file system, may have.
func contents(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name != identity.LockFile && name != lostAndFound {
			names = append(names, name)
		}
	}
	return names, err
}

func checkEmpty(dir string) error {
	switch names, err := contents(dir); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %w; give a new or empty directory that this user may write to", ErrDirectory, err)
	case len(names) == 0:
		return nil
	case !isAbsent(filepath.Join(dir, identity.LockFile)) && identity.InUse(dir):
		return fmt.Errorf("the store %s is %w; stop that and move its store away, or give another directory", dir, identity.ErrInUse)
	default:
		return notEmpty(dir, names)
	}
}

func notEmpty(dir string, names []string) error {
	return fmt.Errorf("%w: %s is not empty, as it holds %q; move its contents away, or give another", ErrDirectory, dir, names[0])
}

// target is a store in the making. Its records wait until all are known.
type target struct {
	dir     string
	disk    *jet.Disk
	random  *rand.Rand
	self    identity.Stored
	queries []engine.Record
	mqtt    []mqtt.Record
}

// put takes an entry for which isKnown holds.
func (t *target) put(name string, data []byte) (err error) {
	kind := name[:strings.LastIndexByte(name, '/')+1]
	number, _ := strconv.ParseUint(name[len(kind):], 10, 64) // for the kinds that have one
	switch {
	case name == identity.RecordFile:
		if t.self, err = identity.Parse(data); err != nil {
			return damaged("its %s is damaged", name)
		}
		return nil
	case name == markEntry:
		return t.putMark(data)
	case kind == checkpointEntries:
		return t.disk.WriteCheckpoint(int(number), store.Restored(data, t.random))
	case kind == pageEntries:
		return t.disk.WritePage(number, data)
	case kind == logEntries:
		return t.putLog(name, data)
	case kind == queryEntries:
		return putRecords(&t.queries, name, data)
	case kind == mqttEntries:
		return putRecords(&t.mqtt, name, data)
	case kind == operatorEntries:
		return repository.WriteFile(t.dir, name[len(kind):], data)
	}
	temporary, err := os.CreateTemp(t.dir, name)
	if err != nil {
		return err
	}
	return safefile.Replace(filepath.Join(t.dir, name), temporary, data)
}

func (t *target) putMark(mark []byte) error {
	if !jet.InUse(t.dir) { // the backup is of a store that had lost all else
		if err := t.disk.Reopen(); err != nil {
			return err
		}
	}
	return t.disk.Mark(mark)
}

func (t *target) putLog(name string, data []byte) error {
	records, err := splitList(name, data)
	for _, record := range records {
		if err == nil {
			_, err = t.disk.Append(record)
		}
	}
	return err
}

func putRecords[R recordfile.Record](records *[]R, name string, data []byte) error {
	values, err := splitList(name, data)
	for pair := range slices.Chunk(values, 2) {
		if len(pair) < 2 || len(pair[0]) == 0 {
			return damaged("its %s is damaged", name)
		}
		*records = append(*records, R{Key: string(pair[0]), Value: pair[1]})
	}
	return err
}

// finish follows the check of the whole backup.
func (t *target) finish(now time.Time) error {
	mqtt.Restored(t.mqtt)
	if err := errors.Join(
		writeRecords(filepath.Join(t.dir, storedir.QueriesFile), engine.Restored(t.queries, now, t.random)),
		writeRecords(filepath.Join(t.dir, storedir.MQTTFile), t.mqtt),
	); err != nil {
		return err
	}
	if err := repository.CheckFormat(t.dir); err != nil {
		return fmt.Errorf("%w: it has a type of operator of a later release; use the release that wrote it, or a later one", ErrArchive)
	}
	return t.self.Restore(t.dir, now)
}

func writeRecords[R recordfile.Record](path string, records []R) error {
	if len(records) == 0 {
		return nil
	}
	db := recordfile.New[R](path)
	return errors.Join(db.Write(records), db.Close())
}
