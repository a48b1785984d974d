package actions

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

func TestSniffNamesMediaAndNeverAPage(t *testing.T) {
	const text = "text/plain; charset=utf-8"
	for head, want := range map[string]string{
		"":                                 opaqueType,
		"\x89PNG\r\n\x1a\n":                "image/png",
		"\xff\xd8\xff\xe0":                 "image/jpeg",
		"GIF89a":                           "image/gif",
		"RIFF\x00\x00\x00\x00WEBPVP8 ":     "image/webp",
		"RIFF\x00\x00\x00\x00WAVEfmt ":     "audio/wav",
		"\x00\x00\x00\x1cftypavif":         "image/avif",
		"\x00\x00\x00\x14ftypisom":         "video/mp4",
		"\x1a\x45\xdf\xa3":                 "video/webm",
		"fLaC\x00":                         "audio/flac",
		"%PDF-1.7\n":                       "application/pdf",
		"BMW 320":                          text,
		strings.Repeat("日", SniffBytes):    text,
		"\xc3\x28\xa0":                     opaqueType,
		"<!DOCTYPE html><script>":          opaqueType,
		"<html>\x00":                       opaqueType,
		"\ufeff\n<svg onload='alert(1)'/>": opaqueType,
		"<?xml version='1.0'?><svg/>":      opaqueType,
	} {
		require.Equal(t, want, sniff([]byte(head)), "%q", head)
	}
}

func TestOnlyHarmlessTypesShowInline(t *testing.T) {
	for _, kind := range []string{"image/png", "IMAGE/JPEG", "audio/ogg; codecs=opus", "video/mp4", "text/plain;charset=utf-8"} {
		require.NoError(t, checkContentType(kind))
		require.True(t, ShowsInline(kind), kind)
	}
	for _, kind := range []string{"text/html", "Image/SVG+XML", "video/x+xml", "application/pdf", "text/javascript", opaqueType} {
		require.NoError(t, checkContentType(kind))
		require.False(t, ShowsInline(kind), kind)
	}
}

func TestAmbiguousContentTypesAreRefused(t *testing.T) {
	for _, kind := range []string{
		"png", "*/*", "image/png,text/html", `image/png; a=",text/html"`, "image/png\r\nX: y", "image/png\n", "image/é",
		"image/" + strings.Repeat("x", maxContentTypeBytes),
	} {
		require.Equal(t, wire.BadRequest, wire.ReasonOf(checkContentType(kind)), kind)
	}
}
