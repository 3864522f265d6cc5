package keyfile

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// The types of PEM blocks. They are the usual ones, so that openssl reads the files.
const (
	BlockKey         = "PRIVATE KEY"
	BlockCertificate = "CERTIFICATE"
	BlockList        = "X509 CRL"
)

// PublicPrefix starts the text form of a publisher's public key.
const PublicPrefix = "weir-pub-"

// Kind is what a file looks like, worded to follow "it is".
type Kind string

// The kinds of file. Those after PublicKey are only ever given by mistake.
const (
	Creds       Kind = "a node's credentials"
	Authority   Kind = "a mesh authority's key"
	List        Kind = "a revocation list"
	SigningKey  Kind = "a publisher's private key"
	PublicKey   Kind = "a publisher's public key"
	NATSCreds   Kind = "a NATS user's credentials"
	Certificate Kind = "a certificate without a key"
	Empty       Kind = "empty"
	Unknown     Kind = "damaged, or no file of `weir keys`"
)

// Decode tells a file's kind from its layout, and returns its PEM blocks in order.
func Decode(data []byte) (Kind, [][]byte) {
	text := bytes.TrimSpace(Text(data))
	switch {
	case len(text) == 0:
		return Empty, nil
	case bytes.HasPrefix(text, []byte(PublicPrefix)):
		return PublicKey, nil
	case bytes.Contains(text, []byte("BEGIN NATS USER JWT")), bytes.Contains(text, []byte("BEGIN USER NKEY SEED")):
		return NATSCreds, nil
	}
	var types []string
	var blocks [][]byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		types, blocks = append(types, block.Type), append(blocks, block.Bytes)
	}
	if len(blocks) != bytes.Count(text, []byte("-----BEGIN ")) { // pem.Decode skips a broken block
		return Unknown, nil
	}
	switch strings.Join(types, ",") {
	case BlockKey + "," + BlockCertificate + "," + BlockCertificate + "," + BlockList:
		return Creds, blocks
	case BlockKey + "," + BlockCertificate:
		if c, err := x509.ParseCertificate(blocks[1]); err == nil && c.IsCA {
			return Authority, blocks
		}
	case BlockList:
		return List, blocks
	case BlockKey:
		return SigningKey, blocks
	case BlockCertificate:
		return Certificate, blocks
	}
	return Unknown, nil
}

// AppendBlock appends one PEM block.
func AppendBlock(dst []byte, blockType string, der []byte) []byte {
	return append(dst, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der})...)
}

// AppendKey appends a private key as a PEM block in PKCS #8.
func AppendKey(dst []byte, key ed25519.PrivateKey) []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(key) // fails only for another type of key
	return AppendBlock(dst, BlockKey, der)
}

// ParseKey reads the block that AppendKey wrote.
func ParseKey(der []byte) (ed25519.PrivateKey, error) {
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return nil, fmt.Errorf("its key cannot be read: %w", err)
	}
	key, ok := parsed.(ed25519.PrivateKey)
	if !ok {
		return nil, errors.New("its key is not an Ed25519 key")
	}
	return key, nil
}
