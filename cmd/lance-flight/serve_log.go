package main

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/lance-flight/lance-flight/internal/auth"
)

func newLogger(output io.Writer, format, levelName string) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(levelName)); err != nil {
		return nil, fmt.Errorf("--log-level %q is not debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: redactAttribute}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(output, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(output, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q is not text or json", format)
}

// redactAttribute keeps signed URLs out of the log, whichever package quotes one.
func redactAttribute(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Value.Kind() == slog.KindString {
		return slog.String(attribute.Key, auth.Redact(attribute.Value.String()))
	}
	if attribute.Value.Kind() == slog.KindAny {
		if err, ok := attribute.Value.Any().(error); ok {
			return slog.String(attribute.Key, auth.Redact(err.Error()))
		}
	}
	return attribute
}
