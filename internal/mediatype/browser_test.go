package mediatype

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestForBrowserNamesMediaAndNeverAPage(t *testing.T) {
	const text = "text/plain; charset=utf-8"
	for head, want := range map[string]string{
		"":                                         opaque,
		"\x89PNG\r\n\x1a\n":                        "image/png",
		"\xff\xd8\xff\xe0":                         "image/jpeg",
		"GIF89a":                                   "image/gif",
		"RIFF\x00\x00\x00\x00WEBPVP8 ":             "image/webp",
		"RIFF\x00\x00\x00\x00WAVEfmt ":             "audio/wav",
		"\x00\x00\x00\x1cftypavif":                 "image/avif",
		"\x00\x00\x00\x14ftypisom":                 "video/mp4",
		"\x1a\x45\xdf\xa3\x9f\x42\x82\x84webm":     "video/webm",
		"\x00\x00\x00\x1cftypM4A \x00":             "audio/mp4",
		"\x1a\x45\xdf\xa3\xa3\x42\x82\x88matroska": "video/x-matroska",
		"\x93NUMPY\x01\x00":                        numPy,
		`{"a": [1, 2]}`:                            text,
		"a,b\n1,2\n3,4\n":                          text,
		"fLaC\x00\x00\x00\x22":                     "audio/flac",
		"%PDF-1.7\n":                               "application/pdf",
		"BMW 320":                                  text,
		strings.Repeat("日", SniffBytes):            text,
		"\xc3\x28\xa0":                             opaque,
		"<!DOCTYPE html><script>":                  opaque,
		"<html>\x00":                               opaque,
		"\ufeff\n<svg onload='alert(1)'/>":         opaque,
		"<?xml version='1.0'?><svg/>":              opaque,
	} {
		require.Equal(t, want, ForBrowser([]byte(head)), "%q", head)
	}
}

func TestOnlyHarmlessTypesShowInline(t *testing.T) {
	for _, kind := range []string{"image/png", "IMAGE/JPEG", "audio/ogg; codecs=opus", "video/mp4", "text/plain;charset=utf-8"} {
		require.True(t, ShowsInline(kind), kind)
	}
	for _, kind := range []string{"text/html", "Image/SVG+XML", "video/x+xml", "application/pdf", "text/javascript", opaque} {
		require.False(t, ShowsInline(kind), kind)
	}
}
