package httprpc

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

// RawPath returns the path of a server request's URL exactly as it was sent.
// EscapedPath alone would respell a path that holds a character such as |.
func RawPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}

var (
	pathParameters = regexp.MustCompile(`;[^/]*`)
	escapes        = regexp.MustCompile(`(?:%[0-9A-Fa-f]{2})+`)
)

// cleanPath gives one name to all the spellings that common servers take for
// one path, so that none of them evades a rule. A clean path is not copied.
func cleanPath(target string) string {
	if end := strings.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	if strings.Contains(target, ";") {
		target = pathParameters.ReplaceAllLiteralString(target, "")
	}
	// Lenient servers decode around a broken escape, so one must not hide the rest.
	if strings.Contains(target, "%") {
		target = escapes.ReplaceAllStringFunc(target, func(run string) string {
			decoded, _ := url.PathUnescape(run) // whole escapes cannot fail
			return decoded
		})
	}
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	return path.Clean(target)
}
