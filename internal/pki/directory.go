package pki

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

// The files of an authority's directory, beside NODE.creds.
const (
	AuthorityFile = "authority.key"
	ListFile      = "revoked.crl"
	indexFile     = "issued.json"
)

// Request describes the certificate that Issue or Renew is to make.
type Request struct {
	Name string
	// Groups stay as they were in a renewal if this is nil, but not if it is empty.
	Groups   []string
	Validity time.Duration
}

// Issued is the outcome of Issue or Renew.
type Issued struct {
	Creds *Creds
	Path  string
	// Replaced is set if Path held the node's earlier credentials.
	Replaced bool
	// Revoked counts the earlier certificates that went with a group taken away.
	Revoked int
}

// directory is an authority's directory, locked.
type directory struct {
	*keyfile.Dir
	authority authority
	index     *index
}

// Init makes an authority in dir, and returns its name.
func Init(dir string, now time.Time) (string, error) {
	if err := keyfile.Make(dir); err != nil {
		return "", fmt.Errorf("cannot make the authority's directory: %w; choose another", err)
	}
	locked, err := keyfile.Lock(dir)
	if err != nil {
		return "", err
	}
	defer locked.Close()
	if err := locked.CheckFree(AuthorityFile, indexFile, ListFile); err != nil {
		return "", InputError{fmt.Errorf("%w; add nodes to that authority with `weir keys issue`, or give another directory", err)}
	}
	a, err := newAuthority(now)
	if err != nil {
		return "", err
	}
	if err := locked.Write(AuthorityFile, a.pem(), keyfile.Private); err != nil {
		return "", err
	}
	d := directory{locked, a, &index{Format: indexFormat, Authority: a.name(), ListedAt: now.UTC().Truncate(time.Second), Certificates: []Entry{}}}
	_, err = d.save()
	return a.name(), err
}

// Issue writes DIR/NODE.creds for a node that is new or revoked.
func Issue(dir string, r Request, now time.Time) (Issued, error) {
	d, err := open(dir)
	if err != nil {
		return Issued{}, err
	}
	defer d.Close()
	if e, known := d.index.latest(r.Name); known && !e.Revoked() {
		return Issued{}, InputError{fmt.Errorf("node %s already has credentials; replace them with `weir keys renew %s %[1]s`, or revoke them first if they were lost",
			r.Name, keyfile.ShellWord(dir))}
	}
	return d.issue(r, now)
}

// Renew replaces DIR/NODE.creds with a new key and certificate. The earlier
// ones stay good until they expire, unless the node leaves a group.
func Renew(dir string, r Request, now time.Time) (Issued, error) {
	d, err := open(dir)
	if err != nil {
		return Issued{}, err
	}
	defer d.Close()
	last, known := d.index.latest(r.Name)
	switch {
	case !known:
		return Issued{}, unknownNode(dir, r.Name)
	case last.Revoked():
		return Issued{}, InputError{fmt.Errorf("node %s is revoked; if it may return, run `weir keys issue %s %[1]s`", r.Name, keyfile.ShellWord(dir))}
	case r.Groups == nil:
		r.Groups = last.Groups
	}
	revoked := 0
	if slices.ContainsFunc(last.Groups, func(name string) bool { return !group.Member(r.Groups, name) }) {
		revoked = d.index.revoke(r.Name, now)
	}
	issued, err := d.issue(r, now)
	issued.Revoked = revoked
	return issued, err
}

// Revoke revokes every certificate that a node has had, and writes the list.
// It counts those that were not revoked before.
func Revoke(dir, name string, now time.Time) (list *List, count int, err error) {
	d, err := open(dir)
	if err != nil {
		return nil, 0, err
	}
	defer d.Close()
	if _, known := d.index.latest(name); !known {
		return nil, 0, unknownNode(dir, name)
	}
	count = d.index.revoke(name, now)
	list, err = d.save()
	return list, count, err
}

func unknownNode(dir, name string) error {
	return InputError{fmt.Errorf("this authority has no node %.80q; `weir keys ls %s` lists those it has", name, keyfile.ShellWord(dir))}
}

func open(dir string) (directory, error) {
	// The key never changes, and reading it first leaves no lock in a wrong directory.
	file, err := readPart(dir, AuthorityFile)
	if err != nil {
		return directory{}, err
	}
	var d directory
	if d.authority, err = parseAuthority(file.Data); err != nil {
		return directory{}, fmt.Errorf("%s is no authority's key: %w; restore it from a backup", file.Path, err)
	}
	if err := file.CheckPrivate(); err != nil {
		return directory{}, InputError{err}
	}
	if d.Dir, err = keyfile.Lock(dir); err != nil {
		return directory{}, err
	}
	if d.index, err = readIndex(dir); err == nil {
		err = d.checkIndex(dir)
	}
	if err != nil {
		return directory{}, errors.Join(err, d.Close())
	}
	return d, nil
}

// checkIndex keeps a wrong index from undoing revocations.
func (d directory) checkIndex(dir string) error {
	if d.index.Authority != d.authority.name() {
		return fmt.Errorf("%s belongs to another authority than %s; restore both from one backup", d.Path(indexFile), AuthorityFile)
	}
	if list, err := ReadList(dir); err == nil && list.number > d.index.List {
		return fmt.Errorf("%s is older than %s; restore the one that was written with it", d.Path(indexFile), ListFile)
	}
	return nil
}

// issue writes the index first, so that no certificate exists that cannot be revoked.
func (d directory) issue(r Request, now time.Time) (Issued, error) {
	creds, err := d.authority.issue(r, now)
	if err != nil {
		return Issued{}, err
	}
	name := r.Name + ".creds"
	replaced, err := d.holdsCredsOf(name, r.Name)
	if err != nil {
		return Issued{}, err
	}
	d.index.Certificates = append(d.index.Certificates, Entry{Name: creds.Name, Groups: creds.Groups, Serial: creds.Serial, NotAfter: creds.NotAfter})
	if creds.trust.list, err = d.save(); err != nil {
		return Issued{}, err
	}
	return Issued{Creds: creds, Path: d.Path(name), Replaced: replaced}, d.Write(name, creds.PEM(), keyfile.Private)
}

// holdsCredsOf fails if the file holds anything else, as it does for names
// that differ only in case on some file systems.
func (d directory) holdsCredsOf(name, node string) (bool, error) {
	file, err := keyfile.Read(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if old, err := ParseCreds(file.Data); err != nil || old.Name != node || !old.trust.authority.Equal(d.authority.certificate) {
		return false, InputError{fmt.Errorf("%s exists, and is not what this authority issued to %s; move it away", file.Path, node)}
	}
	return true, nil
}

// save writes the index and then the list that follows from it. If it is cut
// short between the two, the next one mends that.
func (d directory) save() (*List, error) {
	list, err := d.authority.signList(d.index)
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(d.index, "", "  ")
	if err != nil {
		return nil, err
	}
	if err := d.Write(indexFile, append(text, '\n'), keyfile.Private); err != nil {
		return nil, err
	}
	return list, d.Write(ListFile, keyfile.AppendBlock(nil, keyfile.BlockList, list.der), keyfile.Public)
}
