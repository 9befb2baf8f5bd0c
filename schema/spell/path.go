package spell

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

var (
	pathParameters = regexp.MustCompile(`;[^/]*`)
	schemeAndHost  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:(//[^/?]*)?`)
	escapes        = regexp.MustCompile(`(?:%[0-9A-Fa-f]{2})+`)
)

// Path gives one name to all the spellings that common servers take for
// one path, so that none of them evades a rule. A clean path is not copied.
func Path(target string) string {
	if end := strings.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	if strings.Contains(target, ";") {
		target = pathParameters.ReplaceAllLiteralString(target, "")
	}
	target = Unescape(target)
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	return path.Clean(target)
}

// Unescape decodes around a broken escape, as lenient servers do, so that one
// cannot hide the rest.
func Unescape(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	return escapes.ReplaceAllStringFunc(text, func(run string) string {
		decoded, _ := url.PathUnescape(run) // whole escapes cannot fail
		return decoded
	})
}

// OriginForm takes the scheme and host off a target such as http://host/path.
func OriginForm(target string) string {
	if strings.HasPrefix(target, "/") {
		return target
	}
	return target[len(schemeAndHost.FindString(target)):]
}
