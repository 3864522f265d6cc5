// Package storedir knows what lies in a store's directory, and whether this release may use it.
package storedir

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weir-mesh/weir/internal/recordfile"
	"github.com/weir-mesh/weir/internal/repository"
)

// The files that have no package of their own.
const (
	QueriesFile  = "queries.db"
	MQTTFile     = "mqtt.db"
	ReplyKeyFile = "reply.key"
	// RestoringFile is there from the beginning of a restore to its end.
	RestoringFile = "restore-unfinished"
)

// Check refuses a store with a part of a later release, and changes nothing. It takes
// one that is locked, and whose identity has a known format: the journal has that format too.
func Check(dir string, withMQTT bool) error {
	if _, err := os.Lstat(filepath.Join(dir, RestoringFile)); err == nil {
		return fmt.Errorf("the store %s is what is left of a restore that was cut short; empty the directory, and restore again", dir)
	}
	err := cmp.Or(recordfile.CheckFormat(filepath.Join(dir, QueriesFile)), repository.CheckFormat(dir))
	if err == nil && withMQTT {
		err = recordfile.CheckFormat(filepath.Join(dir, MQTTFile))
	}
	return err
}
