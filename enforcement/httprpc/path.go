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
	schemeAndHost  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:(//[^/?]*)?`)
	escapes        = regexp.MustCompile(`(?:%[0-9A-Fa-f]{2})+`)
)

// CleanPath returns the attribute path of a request with this target.
func CleanPath(target string) string { return cleanPath(originForm(target)) }

// cleanPath gives one name to all the spellings that common servers take for
// one path, so that none of them evades a rule. A clean path is not copied.
func cleanPath(target string) string {
	if end := strings.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	if strings.Contains(target, ";") {
		target = pathParameters.ReplaceAllLiteralString(target, "")
	}
	target = unescape(target)
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	return path.Clean(target)
}

// unescape decodes around a broken escape, as lenient servers do, so that one
// cannot hide the rest.
func unescape(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	return escapes.ReplaceAllStringFunc(text, func(run string) string {
		decoded, _ := url.PathUnescape(run) // whole escapes cannot fail
		return decoded
	})
}

// originForm takes the scheme and host off a target such as http://host/path.
func originForm(target string) string {
	if strings.HasPrefix(target, "/") {
		return target
	}
	return target[len(schemeAndHost.FindString(target)):]
}
