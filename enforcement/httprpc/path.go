package httprpc

import "net/url"

// RawPath returns the path of a server request's URL exactly as it was sent.
// EscapedPath alone would respell a path that holds a character such as |.
func RawPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}
