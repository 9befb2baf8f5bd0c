package proxy

import "testing"

func FuzzParseUpstream(f *testing.F) {
	for _, seed := range []string{"127.0.0.1:8000", "https://[::1]/", "http://user:secret@localhost", "localhost/path", "unix:///socket"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := parseUpstream(text)
		if err != nil {
			return
		}
		if again, err := parseUpstream(u.String()); err != nil || again.Host != u.Host || u.User != nil || len(u.Path) > 1 {
			t.Errorf("%q is %v, and then %v, %v", text, u, again, err)
		}
	})
}
