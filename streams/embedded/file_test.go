package embedded_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/streams/embedded"
)

func withFile(t *testing.T, text string) embedded.Config {
	t.Helper()
	cfg := embedded.Config{DataDir: t.TempDir(), File: filepath.Join(t.TempDir(), "nats.conf")}
	if err := os.WriteFile(cfg.File, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestAuthenticatesAgreesWithTheServer(t *testing.T) {
	for text, want := range map[string]bool{
		"max_connections: 10":                                                    false,
		"authorization { user: ann, password: x }":                               true,
		"authorization {\r\n  users: [{user: ann, password: x}]\r\n}\r\n":        true,
		"authorization { users: [{user: ann, password: x}] }\nno_auth_user: ann": false,
	} {
		cfg := withFile(t, text)
		if got, err := cfg.Authenticates(); err != nil || got != want {
			t.Errorf("%q: Authenticates = %v, %v", text, got, err)
		}
		s := start(t, cfg)
		stranger, err := nats.Connect(s.URL())
		if refused := err != nil; refused != want {
			t.Errorf("%q: a stranger got %v", text, err)
		}
		stranger.Close()
		url, options := s.Own()
		own, err := nats.Connect(url, options...)
		if err != nil {
			t.Errorf("%q: the process itself got %v", text, err)
		}
		own.Close()
	}
}

func TestABadFileNamesItsFaultAndNoPassword(t *testing.T) {
	t.Setenv("EMPTY", "")
	t.Setenv("ODD", `"hunter2`)
	for text, want := range map[string]string{
		"listen: 127.0.0.1:-1":                                      "does not take listen",
		"websocket { listen: 127.0.0.1:-1, no_tls: true }":          "does not take websocket",
		"accounts { A {} }":                                         "does not take accounts",
		"authorization { token: hunter2 }":                          "does not take token",
		"authorization { users: [{user: ann, password: $EMPTY}] }":  "nats.conf",
		"authorization { users: [{user: ann}] }":                    `"ann" has no password`,
		"authorization { users: [{user: ann, password: $ABSENT}] }": "ABSENT",
		"authorization { users: [{user: ann, password: $ODD}] }":    "'ODD' on line 1",
		"\nauthorization { user: ann, password: \"hunter2 }":        "line 2",
	} {
		if _, err := embedded.Start(withFile(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error = %v, want one with %q", text, err, want)
		}
	}
}
