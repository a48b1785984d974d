package auth

import (
	"regexp"
	"strings"
)

var (
	urlUser  = regexp.MustCompile(`(://)[^/?\s"]*@`)
	urlQuery = regexp.MustCompile(`(://[^?\s"]*\?)[^\s"]+`)
	// A shortened message may have lost the start of its URL.
	secretParameter = regexp.MustCompile(`(?i)([?&][\w-]*(?:sig|signature|token|credential|secret)=)[^&\s"]+`)
)

// Redact hides the parts of URLs that can grant access: queries, users and
// passwords. Errors quote what clients and stores said, so they go through it
// on their way to a client or a log.
func Redact(text string) string {
	if !strings.ContainsAny(text, "?&@") {
		return text
	}
	text = urlUser.ReplaceAllString(text, "${1}REDACTED@")
	text = urlQuery.ReplaceAllString(text, "${1}REDACTED")
	return secretParameter.ReplaceAllString(text, "${1}REDACTED")
}
