package app

import (
	"io"
	"log/slog"
)

// LogFlags holds for every command.
type LogFlags struct {
	LogLevel  slog.Level `default:"info" help:"Least level to log: debug, info, warn or error."`
	LogFormat string     `default:"text" enum:"text,json" help:"Format of the log: text or json."`
}

// Logger returns the logger that the flags describe.
func (f LogFlags) Logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: f.LogLevel, ReplaceAttr: redactAttr}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}
