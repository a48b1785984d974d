package web

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed browser
var browserFiles embed.FS

// browserPolicy allows only the browser's own code, and only this server's blobs.
const browserPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " +
	"img-src 'self' data:; media-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// browserTypes does not depend on the host's own table, which may be missing or wrong.
var browserTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

func serveBrowser(x *exchange) error {
	name := cmp.Or(x.rest, "index.html")
	content, err := browserFiles.ReadFile("browser/" + name)
	if err != nil {
		return refusal(http.StatusNotFound, "the dataset browser has no such file")
	}
	digest := sha256.Sum256(content)
	header := x.Header()
	header.Set("Content-Type", browserTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", browserPolicy)
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, digest[:12]))
	http.ServeContent(x, x.request, name, time.Time{}, bytes.NewReader(content))
	return nil
}
