//go:build unix

package backup

import (
	"io/fs"
	"os"
	"syscall"
)

// giveToOwner leaves a node's user no file in its store that root has made.
func giveToOwner(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	root, err := os.OpenRoot(dir) // no link may lead out of it
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return ignoreAbsent(err)
		case path == lostAndFound:
			return fs.SkipDir
		}
		info, err := entry.Info()
		// A file with a second name may be one from elsewhere.
		if err != nil || !entry.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1 {
			return ignoreAbsent(err)
		}
		return ignoreAbsent(root.Lchown(path, int(owner.Uid), int(owner.Gid)))
	})
}

// ignoreAbsent allows for JetStream, which removes in the background.
func ignoreAbsent(err error) error {
	if os.IsNotExist(err) {
		return nil
	}
	return err
}
