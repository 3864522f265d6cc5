package pki

import (
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

// WriteList writes what ReadList reads.
func WriteList(dir string, list *List) error {
	locked, err := keyfile.Lock(dir)
	if err != nil {
		return err
	}
	defer locked.Close()
	return locked.Write(ListFile, keyfile.AppendBlock(nil, keyfile.BlockList, list.der), keyfile.Public)
}

// ReadList reads DIR/revoked.crl, to hand it to a node. It needs no other file,
// and leaves the signature for the node to check.
func ReadList(dir string) (*List, error) {
	file, err := readPart(dir, ListFile)
	if err != nil {
		return nil, err
	}
	list, _, err := DescribeList(file.Data)
	if err != nil {
		return nil, InputError{fmt.Errorf("%s: %w", file.Path, err)}
	}
	return list, nil
}

// DescribeList reads a list's file, and the authority that it claims, without checking its signature.
func DescribeList(data []byte) (list *List, authority string, err error) {
	kind, blocks := keyfile.Decode(data)
	if kind != keyfile.List {
		return nil, "", fmt.Errorf("it is %s, where %s is needed; `weir keys revoke` writes it again", kind, keyfile.List)
	}
	list, parsed, err := parseList(blocks[0])
	if err != nil {
		return nil, "", err
	}
	return list, parsed.Issuer.CommonName, nil
}

// DescribeAuthority reads the public part of an authority's key file.
func DescribeAuthority(data []byte) (name string, notAfter time.Time, err error) {
	a, err := parseAuthority(data)
	if err != nil {
		return "", time.Time{}, fmt.Errorf("%w; restore it from a backup", err)
	}
	return a.name(), a.certificate.NotAfter, nil
}
