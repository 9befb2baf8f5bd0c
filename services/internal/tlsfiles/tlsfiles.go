// Package tlsfiles reads the PEM files that flags name. No file gives nil, which
// crypto/tls takes as the system's authorities, or as no certificate.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Authorities reads the certificates that may sign a peer's. what names them in an error.
func Authorities(what, file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s %q holds no PEM certificate", what, file)
	}
	return roots, nil
}

// Certificates reads a certificate and its key. what names them in an error.
func Certificates(what, certFile, keyFile string) ([]tls.Certificate, error) {
	if (certFile == "") != (keyFile == "") {
		return nil, fmt.Errorf("%s needs both a certificate and a key", what)
	}
	if certFile == "" {
		return nil, nil
	}
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s certificate %q with key %q: %w", what, certFile, keyFile, err)
	}
	return []tls.Certificate{cert}, nil
}
