package httprpc

import (
	"cmp"
	"crypto/tls"

	"github.com/grl/grl/schema"
)

// CertificateCaller names the client of a connection by its certificate: the
// SPIFFE ID, else the first DNS name, else the common name. It returns "" unless
// the handshake verified the certificate, since anyone can make one that is
// merely presented.
func CertificateCaller(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 {
		return ""
	}
	leaf := state.VerifiedChains[0][0]
	var spiffe, dns string
	for _, uri := range leaf.URIs {
		if uri.Scheme == "spiffe" {
			spiffe = uri.String()
			break
		}
	}
	if len(leaf.DNSNames) > 0 {
		dns = leaf.DNSNames[0]
	}
	// Cleaned, so that it can go in a header.
	return schema.Bucket{Caller: cmp.Or(spiffe, dns, leaf.Subject.CommonName)}.Clean().Caller
}
