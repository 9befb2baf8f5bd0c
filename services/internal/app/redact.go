package app

import (
	"log/slog"
	"regexp"
)

// Our own messages quote no secret. These are the shapes in which one comes back
// in a library's message, when it was typed in the wrong place.
var secrets = []struct {
	shape *regexp.Regexp
	shown string
}{
	// To the last @ of the line, since a password may hold any character.
	{regexp.MustCompile(`(:/{1,2}).*@`), "${1}xxxxx@"},
	{regexp.MustCompile(`(?s)-----BEGIN .*-----`), "xxxxx"}, // a key or credentials, for their file
	{regexp.MustCompile(`S[UAO][A-Z2-7]{56}`), "xxxxx"},     // an nkey's seed, likewise
	{regexp.MustCompile(`(--[\w-]+-(?:password|token)|--token): expected .*`), "$1: needs a value; write one that begins with - as $1=VALUE"},
}

// Redact hides the secrets in a message.
func Redact(text string) string {
	for _, s := range secrets {
		text = s.shape.ReplaceAllString(text, s.shown)
	}
	return text
}

func redactAttr(_ []string, a slog.Attr) slog.Attr {
	if err, ok := a.Value.Any().(error); ok {
		return slog.String(a.Key, Redact(err.Error()))
	}
	if a.Value.Kind() == slog.KindString {
		return slog.String(a.Key, Redact(a.Value.String()))
	}
	return a
}
