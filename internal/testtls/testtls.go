// Package testtls writes the certificates that tests of clients' TLS need.
package testtls

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Write makes an authority, dir/ca.pem, and for each name NAME.pem and NAME.key,
// which are good for a client of that name and for a server on 127.0.0.1.
func Write(t testing.TB, dir string, names ...string) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(file, kind string, der []byte, err error) {
		t.Helper()
		check(err)
		check(os.WriteFile(filepath.Join(dir, file), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	var authority *x509.Certificate
	var authorityKey ed25519.PrivateKey
	for _, name := range append([]string{"ca"}, names...) {
		public, key, err := ed25519.GenerateKey(nil)
		check(err)
		cert := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		}
		if authority == nil {
			cert.IsCA, cert.BasicConstraintsValid, cert.KeyUsage = true, true, x509.KeyUsageCertSign
			authority, authorityKey = cert, key
		}
		der, err := x509.CreateCertificate(rand.Reader, cert, authority, public, authorityKey)
		write(name+".pem", "CERTIFICATE", der, err)
		der, err = x509.MarshalPKCS8PrivateKey(key)
		write(name+".key", "PRIVATE KEY", der, err)
	}
}
