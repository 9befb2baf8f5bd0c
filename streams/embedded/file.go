package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"

	"github.com/nats-io/nats-server/v2/server"
)

// ownUser is how this process logs in to a server that has users.
const ownUser = "grl-embedded"

// Authenticates reports whether every client must prove who it is.
func (cfg Config) Authenticates() (bool, error) {
	opts, err := readFile(cfg.File)
	if err != nil {
		return false, err
	}
	return opts.TLSVerify || hasUsers(opts) && opts.NoAuthUser == "", nil
}

func hasUsers(opts *server.Options) bool { return len(opts.Users)+len(opts.Nkeys) > 0 }

// The parser quotes what it cannot read, and that may be a password.
var (
	badVariable = regexp.MustCompile(`(variable reference for '\w+' on line \d+ could not be parsed)(?s:.*)`)
	badSyntax   = regexp.MustCompile(`(?i)(parse error on line \d+)(?s:.*)`)
)

// readFile returns the options in a NATS config file, or none without a path.
func readFile(path string) (*server.Options, error) {
	if path == "" {
		return new(server.Options), nil
	}
	opts, err := server.ProcessConfigFile(path)
	if err != nil {
		cause := badVariable.ReplaceAllString(err.Error(), "$1; put its value in double quotes")
		return nil, fmt.Errorf("NATS config %s: %s", path, badSyntax.ReplaceAllString(cause, "$1"))
	}
	if opts.Username != "" {
		opts.Users = append(opts.Users, &server.User{Username: opts.Username, Password: opts.Password})
		opts.Username, opts.Password = "", ""
	}
	if err := checkFile(opts); err != nil {
		return nil, fmt.Errorf("NATS config %s: %w", path, err)
	}
	return opts, nil
}

// checkFile refuses what would open a port that no flag names, or shut this
// process out of its own server.
func checkFile(opts *server.Options) error {
	var errs []error
	for _, setting := range []struct {
		name string
		set  bool
	}{
		{"listen, host or port", opts.Host != "" || opts.Port != 0},
		{"http or https", opts.HTTPPort != 0 || opts.HTTPSPort != 0},
		{"prof_port", opts.ProfPort != 0},
		{"store_dir", opts.StoreDir != ""},
		{"cluster", opts.Cluster.Port != 0},
		{"gateway", opts.Gateway.Port != 0},
		{"leafnodes", opts.LeafNode.Port != 0 || len(opts.LeafNode.Remotes) > 0},
		{"websocket", opts.Websocket.Port != 0},
		{"mqtt", opts.MQTT.Port != 0},
		{"accounts", len(opts.Accounts) > 0},
		{"operator", len(opts.TrustedOperators)+len(opts.TrustedKeys) > 0},
		{"auth_callout", opts.AuthCallout != nil},
		{"token", opts.Authorization != ""},
		{"verify_and_map", opts.TLSMap},
		{"handshake_first", opts.TLSHandshakeFirst},
		{"allow_non_tls", opts.AllowNonTLS},
	} {
		if setting.set {
			errs = append(errs, fmt.Errorf("the embedded server does not take %s; keep the file to tls, users and limits, or run nats-server", setting.name))
		}
	}
	for _, user := range opts.Users {
		if user.Password == "" {
			errs = append(errs, fmt.Errorf("user %q has no password", user.Username))
		}
	}
	return errors.Join(errs...)
}

// addOwnUser returns a password that never leaves this process, or "" if the
// server needs none.
func addOwnUser(opts *server.Options) string {
	if !hasUsers(opts) {
		return ""
	}
	password := rand.Text()
	opts.Users = append(opts.Users, &server.User{Username: ownUser, Password: password})
	return password
}
