package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Access says who may read, and who may change. The zero value is read-only.
type Access struct {
	// Token is nil if nobody may make changes.
	Token *Token
	// Private makes reading need the token too.
	Private bool
	// Hosts are the names, besides localhost, under which a console that is not
	// private answers.
	Hosts []string
}

// A Token holds only the secret's hash, so no log can show it, and comparing
// takes the same time for any guess.
type Token struct{ hash [sha256.Size]byte }

var tokenSyntax = regexp.MustCompile(`^[!-~]{16,512}$`)

// NewToken ignores space around the secret, and a byte order mark.
func NewToken(secret string) (*Token, error) {
	secret = strings.TrimSpace(strings.TrimPrefix(secret, "\uFEFF"))
	if !tokenSyntax.MatchString(secret) {
		return nil, errors.New("a console token is 16 to 512 ASCII characters with no space between them; make one with: openssl rand -hex 16")
	}
	return &Token{sha256.Sum256([]byte(secret))}, nil
}

func (a Access) signedIn(r *http.Request) bool {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	hash := sha256.Sum256([]byte(secret))
	return a.Token != nil && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(hash[:], a.Token.hash[:]) == 1
}

// Reading lets through those who may read.
func (a Access) Reading(next http.Handler) http.Handler {
	if !a.Private {
		return next
	}
	return a.needToken("Sign in: beyond loopback, this console needs its token to be read.", next)
}

// changing needs a header that a form on another site cannot send, and a script
// there may not. A browser's own word on where a request began is checked too.
func (a Access) changing(next http.Handler) http.Handler {
	if a.Token == nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "This console is read-only. To enable changes, start it with --console-token-file or GRL_CONSOLE_TOKEN.", http.StatusForbidden)
		})
	}
	return http.NewCrossOriginProtection().Handler(a.needToken("A change needs the console's token.", next))
}

func (a Access) needToken(message string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !a.signedIn(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, message, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// checkHost stops a site that points its own name at this address, to read the
// console as part of itself. An IP address cannot be pointed elsewhere, and a
// private console shows such a site nothing, as it lacks the token.
func (a Access) checkHost(next http.Handler) http.Handler {
	hostname := func(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := hostname(r.Host)
		_, notIP := netip.ParseAddr(host)
		listed := slices.ContainsFunc(a.Hosts, func(h string) bool { return hostname(h) == host })
		if notIP != nil && host != "localhost" && !listed && !a.Private {
			http.Error(w, fmt.Sprintf("The console does not answer to %.255q. If that is its name, give it with --console-host.", host), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

type session struct {
	HasToken bool `json:"has_token"`
	SignedIn bool `json:"signed_in"`
}

func (a Access) readSession(r *http.Request) (session, error) {
	return session{a.Token != nil, a.signedIn(r)}, nil
}
