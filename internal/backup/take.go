package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/store/jet"
	"github.com/weir-mesh/weir/internal/storedir"
)

// ErrDirectory is wrapped by the errors for a directory that is the wrong one to back up, or to restore into.
var ErrDirectory = errors.New("wrong directory")

// Take writes a backup of a store, through its node if that runs. After an error, what it wrote is of no use.
func Take(ctx context.Context, dir string, w io.Writer) (Manifest, error) {
	if _, err := identity.Read(dir); errors.Is(err, fs.ErrNotExist) {
		return Manifest{}, fmt.Errorf("%w: %s is no store, as it has no %s; give the one that the ready line of the node's log names", ErrDirectory, dir, identity.RecordFile)
	} else if err != nil {
		return Manifest{}, err
	}
	lock, err := identity.Lock(dir)
	switch {
	case errors.Is(err, identity.ErrInUse):
		return takeFromNode(ctx, dir, w)
	case err != nil:
		return Manifest{}, err
	}
	defer lock.Close()
	if err := storedir.Check(dir, true); err != nil {
		return Manifest{}, err
	}
	disk := jet.New(dir)
	r, pipe := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_ = pipe.CloseWithError(Source{Dir: dir, Journal: &Journal{Disk: disk}}.write(pipe)) // it never fails
	}()
	m, err := verifiedCopy(ctx, w, r)
	<-written
	return m, errors.Join(err, disk.Close(), giveToOwner(dir))
}

func takeFromNode(ctx context.Context, dir string, w io.Writer) (Manifest, error) {
	conn, err := dial(dir)
	if err != nil {
		return Manifest{}, fmt.Errorf("the store %s is in use by a process that offers no backup (%w); "+
			"that may be another backup, a node that is starting or stopping, or one of an older release: try again, or stop it first", dir, err)
	}
	m, err := verifiedCopy(ctx, w, conn)
	if errors.Is(err, ErrArchive) && m.Format != 0 {
		return m, errors.New("the node stopped before the backup was complete; try again")
	}
	return m, err
}

// verifiedCopy closes r.
func verifiedCopy(ctx context.Context, w io.Writer, r io.ReadCloser) (Manifest, error) {
	defer r.Close()
	defer context.AfterFunc(ctx, func() { _ = r.Close() })()
	m, err := Verify(io.TeeReader(r, w))
	if err != nil && ctx.Err() != nil {
		return m, ctx.Err()
	}
	return m, err
}
