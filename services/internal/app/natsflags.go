package app

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
)

// NATSFlags is embedded by each command that connects to NATS.
type NATSFlags struct {
	NATS             string `name:"nats" group:"NATS" default:"nats://127.0.0.1:4222" help:"Server URL, or several with commas between. tls:// insists on TLS."`
	Creds            string `name:"nats-creds" group:"NATS" type:"existingfile" placeholder:"FILE" help:"Credentials file."`
	NKey             string `name:"nats-nkey" group:"NATS" type:"existingfile" placeholder:"FILE" help:"File that holds an nkey's seed."`
	NATSUser         string `name:"nats-user" group:"NATS" placeholder:"NAME" help:"User to log in as."`
	NATSPassword     string `name:"nats-password" group:"NATS" placeholder:"SECRET" help:"Its password. Prefer the variable or a file: other users can see a command line."`
	NATSPasswordFile string `name:"nats-password-file" group:"NATS" placeholder:"FILE" help:"File that holds its password."`
	CA               string `name:"nats-ca" group:"NATS" type:"existingfile" placeholder:"FILE" help:"Certificates that may sign the server's. Implies TLS."`
	Cert             string `name:"nats-cert" group:"NATS" type:"existingfile" placeholder:"FILE" and:"nats-cert" help:"Client certificate."`
	Key              string `name:"nats-key" group:"NATS" type:"existingfile" placeholder:"FILE" and:"nats-cert" help:"Key of the client certificate."`
}

// Options returns the credentials and TLS settings that the flags name. If they
// are at fault, connecting fails at once with the cause.
func (f NATSFlags) Options() []nats.Option {
	opts := []nats.Option{f.login}
	if f.CA != "" {
		opts = append(opts, nats.RootCAs(f.CA))
	}
	if f.Cert != "" {
		opts = append(opts, nats.ClientCert(f.Cert, f.Key))
	}
	return opts
}

func (f NATSFlags) login(o *nats.Options) error {
	creds, nkey, user := f.Creds != "", f.NKey != "", f.NATSUser+f.NATSPassword+f.NATSPasswordFile != ""
	switch {
	case creds && nkey, creds && user, nkey && user:
		return errors.New("log in one way: with --nats-creds, --nats-nkey or --nats-user")
	case creds:
		return nats.UserCredentials(f.Creds)(o)
	case nkey:
		sign, err := nats.NkeyOptionFromSeed(f.NKey)
		if err != nil {
			return fmt.Errorf("--nats-nkey: %w", err)
		}
		return sign(o)
	case user:
		password, err := f.password()
		if err != nil {
			return err
		}
		return nats.UserInfo(f.NATSUser, password)(o)
	}
	return nil
}

func (f NATSFlags) password() (string, error) {
	switch {
	case f.NATSUser == "":
		return "", errors.New("a NATS password needs --nats-user")
	case (f.NATSPassword == "") == (f.NATSPasswordFile == ""):
		return "", errors.New("--nats-user needs one password: in GRL_NATS_PASSWORD, or in --nats-password-file")
	case f.NATSPassword != "":
		return f.NATSPassword, nil
	}
	data, err := os.ReadFile(f.NATSPasswordFile)
	if err != nil {
		// Without the path, which may be the password under the wrong flag.
		return "", fmt.Errorf("--nats-password-file: %w", errors.Unwrap(err))
	}
	password := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if password == "" || strings.ContainsAny(password, "\n\r\x00") {
		return "", errors.New("--nats-password-file must hold the password alone, on one line of UTF-8")
	}
	return password, nil
}
