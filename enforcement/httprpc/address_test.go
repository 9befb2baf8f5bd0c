package httprpc

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"
)

func TestAClientCannotChooseItsAddress(t *testing.T) {
	namer := newNamer(t, Naming{
		TrustedProxies: []string{"10.0.0.0/8", " 192.0.2.1", "", "fe80::/10", "::ffff:172.16.0.0/108"},
		Logger:         slog.New(slog.DiscardHandler),
	})
	for _, c := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"203.0.113.9:4000", nil, "203.0.113.9"},
		{"203.0.113.9:4000", []string{"198.51.100.1"}, "203.0.113.9"},
		{"10.0.0.1:4000", nil, "10.0.0.1"},
		{"10.0.0.1:4000", []string{"198.51.100.1, 203.0.113.9"}, "203.0.113.9"},
		{"10.0.0.1:4000", []string{"198.51.100.1", "junk,203.0.113.9:80", "192.0.2.1 , 10.0.0.2"}, "203.0.113.9"},
		{"10.0.0.1:4000", []string{"198.51.100.1, unknown, 10.0.0.2"}, "10.0.0.2"},
		{"10.0.0.1:4000", []string{"198.51.100.1, "}, "10.0.0.1"},
		{"10.0.0.1:4000", []string{"10.0.0.3, 10.0.0.2"}, "10.0.0.3"},
		{"[::ffff:172.16.0.1]:4000", []string{"[2001:db8::1]"}, "2001:db8::1"},
		{"[fe80::1%eth0]:4000", []string{"::ffff:203.0.113.9"}, "203.0.113.9"},
		{"@", []string{"198.51.100.1"}, "unknown"},
		{"", []string{"198.51.100.1"}, ""},
	} {
		r := Request{Peer: c.peer, Header: http.Header{ForwardedFor: c.forwarded, "X_forwarded_for": {"198.51.100.2"}}}
		if got := namer.address(r); got != c.want {
			t.Errorf("%s forwarding %q: got %q, want %q", c.peer, c.forwarded, got, c.want)
		}
	}
}

func TestAnIgnoredForwardedForIsLoggedOnceIfItMatters(t *testing.T) {
	var log strings.Builder
	namer := newNamer(t, Naming{TrustedProxies: []string{"10.0.0.1"}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	forwarded := http.Header{ForwardedFor: {"198.51.100.1"}}
	namer.Readings(map[string]bool{"method": false}, Request{Peer: "192.0.2.1:1", Header: forwarded})
	for _, r := range []Request{{Peer: "192.0.2.2:1"}, {Peer: "10.0.0.1:1", Header: forwarded}, {Peer: "192.0.2.3:1", Header: forwarded}, {Peer: "192.0.2.4:1", Header: forwarded}} {
		namer.Readings(map[string]bool{"address": true}, r)
	}
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "peer=192.0.2.3") {
		t.Errorf("logged:\n%s", got)
	}
}

func TestBadTrustedProxiesAreRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"10.0.0.0/33": "want one address", "lb.example": "want one address", "10.0.0.1 10.0.0.2": "want one address",
		"0.0.0.0/0": "choose its own", "::/0": "choose its own", "::ffff:0:0/96": "choose its own",
	} {
		if _, err := NewNamer(Naming{TrustedProxies: []string{text}}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
