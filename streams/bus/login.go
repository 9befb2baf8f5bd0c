package bus

import (
	"errors"
	"net/url"
	"strings"
)

var errLoginInURL = errors.New("a NATS URL with a login in it is malformed, and is not shown: " +
	"write each server as nats://USER:PASSWORD@HOST:PORT, with the password percent-encoded")

// checkLogins keeps passwords out of the client's errors, which quote a URL that
// does not parse, and take part of a password with a comma or slash for a host.
func checkLogins(servers string) error {
	if !strings.Contains(servers, "@") {
		return nil
	}
	for server := range strings.SplitSeq(servers, ",") {
		if server = strings.TrimSpace(server); server == "" {
			continue
		}
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		if u, err := url.Parse(server); err != nil || u.User == nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return errLoginInURL
		}
	}
	return nil
}
