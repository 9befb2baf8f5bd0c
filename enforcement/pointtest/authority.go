package pointtest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"testing"
	"time"
)

// An Authority signs certificates. Its own also serves for a server on loopback.
type Authority struct {
	own  tls.Certificate
	pool *x509.CertPool
}

// NewAuthority returns one that no other trusts.
func NewAuthority() *Authority {
	a := &Authority{pool: x509.NewCertPool()}
	a.own = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
	a.pool.AddCert(a.own.Leaf)
	return a
}

// Issue returns a client's certificate. dns may be "".
func (a *Authority) Issue(commonName, dns string, uris ...string) tls.Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}}
	if dns != "" {
		template.DNSNames = []string{dns}
	}
	for _, uri := range uris {
		template.URIs = append(template.URIs, Must(url.Parse(uri)))
	}
	return a.sign(template)
}

func (a *Authority) sign(template *x509.Certificate) tls.Certificate {
	template.NotAfter = time.Now().Add(time.Hour)
	_, key, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	parent := a.own
	if parent.Leaf == nil {
		parent = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: Must(x509.ParseCertificate(der))}
}

// Server returns the settings of a server that treats clients as auth says.
func (a *Authority) Server(auth tls.ClientAuthType) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{a.own}, ClientCAs: a.pool, ClientAuth: auth}
}

// Client returns the settings of a client that shows cert, which may be empty,
// whichever authorities the server asks for.
func (a *Authority) Client(cert tls.Certificate) *tls.Config {
	return &tls.Config{RootCAs: a.pool, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }}
}

// Files saves the authority's own certificate and key as PEM.
func (a *Authority) Files(t *testing.T) (cert, key string) {
	return save(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.own.Leaf.Raw})),
		save(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(a.own.PrivateKey))}))
}
