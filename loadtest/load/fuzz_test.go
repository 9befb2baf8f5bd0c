package load

import (
	"net"
	"net/url"
	"strings"
	"testing"
)

// Nothing is sent here: the URLs are only read.
func FuzzTargetsAreLoopback(f *testing.F) {
	f.Add("http://127.0.0.1:8080/", "/a?b")
	f.Add("https://[::1]", "@example.invalid")
	f.Add("http://LOCALHOST", "//example.invalid")
	f.Add("http://127.0.0.1@example.invalid", "")
	f.Fuzz(func(t *testing.T, target, path string) {
		urls, err := Stream{Target: target, Paths: []string{path}}.urls(false)
		if err != nil {
			return
		}
		u, err := url.Parse(urls[0])
		if err != nil {
			t.Fatal(err)
		}
		host, _, _ := strings.Cut(u.Hostname(), "%") // an IPv6 zone
		if strings.ToLower(host) != "localhost" && !net.ParseIP(host).IsLoopback() {
			t.Errorf("%q and %q lead to %q", target, path, u.Host)
		}
	})
}
