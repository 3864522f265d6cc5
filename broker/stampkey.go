package broker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/weir-mesh/weir/internal/storedir"
)

const stampKeyBytes = 32

// loadStampKey keeps the key in the store, if there is one, so that a request can
// be answered across a restart. Nothing else is lost with it, so no failure stops the node.
func loadStampKey(store string, log *slog.Logger) []byte {
	key := make([]byte, stampKeyBytes)
	_, _ = rand.Read(key) // it never fails
	if store == "" {
		return key
	}
	path := filepath.Join(store, storedir.ReplyKeyFile)
	stored, err := os.ReadFile(path)
	if err == nil && len(stored) == stampKeyBytes {
		return stored
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = writeStampKey(path, key)
	}
	if err != nil {
		log.Warn("requests cannot be answered across a restart", "error", fmt.Errorf("%w; check the store's permissions and free space", err))
	}
	return key
}

func writeStampKey(path string, key []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(key)
	return errors.Join(err, file.Sync(), file.Close())
}
