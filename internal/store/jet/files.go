package jet

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-mesh/weir/internal/safefile"
)

const blockSuffix = ".blk"

// streamDir is where JetStream keeps one stream.
type streamDir struct{ name, path string }

func streamDirIn(dir, name string) streamDir {
	return streamDir{name, filepath.Join(dir, streamsDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", name)}
}

func (s streamDir) blocksPath() string { return filepath.Join(s.path, "msgs") }

func (s streamDir) blockPath(block int) string {
	return filepath.Join(s.blocksPath(), strconv.Itoa(block)+blockSuffix)
}

// blocks lists their numbers in rising order.
func (s streamDir) blocks() (blocks []int, err error) {
	entries, err := os.ReadDir(s.blocksPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), blockSuffix)
		if block, err := strconv.Atoi(name); ok && err == nil {
			blocks = append(blocks, block)
		}
	}
	slices.Sort(blocks)
	return blocks, err
}

// blockNames syncs the directory entry of each new block. JetStream syncs only its contents.
type blockNames struct {
	streamDir
	// next is the path of the block that will follow those that are synced, or empty if that is not known.
	next string
	last int
}

func (b *blockNames) sync() error {
	if b.next != "" {
		if _, err := os.Lstat(b.next); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	blocks, err := b.blocks()
	// A purge replaces the directory of the blocks.
	if err = errors.Join(err, safefile.SyncDir(b.blocksPath()), safefile.SyncDir(b.path)); err == nil {
		b.last = slices.Max(append(blocks, 0))
		b.next = b.blockPath(b.last + 1)
	}
	return err
}

// syncParents syncs the directories above a stream's, up to the store's.
func (s streamDir) syncParents(dir string) error {
	for path := s.path; path != filepath.Clean(dir); {
		path = filepath.Dir(path)
		if err := safefile.SyncDir(path); err != nil {
			return err
		}
	}
	return nil
}
