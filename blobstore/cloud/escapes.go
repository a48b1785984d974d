package cloud

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
)

// Go CDK rewrites parts of a name: on Azure a#b becomes a__0x23__b. No other
// program would find such an object, nor we theirs, so each SDK client decodes
// these escapes again before it signs and sends a request.
var cdkEscape = regexp.MustCompile(`__0x[0-7]?[0-9a-f]__`)

func decodeEscapes(s, format string) string {
	if !strings.Contains(s, "__0x") {
		return s
	}
	return cdkEscape.ReplaceAllStringFunc(s, func(escape string) string {
		code, _ := strconv.ParseUint(escape[len("__0x"):len(escape)-len("__")], 16, 8)
		return fmt.Sprintf(format, code)
	})
}

func decodeName(name string) string { return decodeEscapes(name, "%c") }

// decodeEncoded is decodeName for a name that is percent-encoded.
func decodeEncoded(name string) string { return decodeEscapes(name, "%%%02X") }

// protectName lets a name that has not been through Go CDK survive decoding.
func protectName(name string) string { return strings.ReplaceAll(name, "0x", "__0x30__x") }

// decodeURL decodes the names in a request's path and, for a listing, its prefix.
func decodeURL(u url.URL) *url.URL {
	u.RawPath, u.Path = decodeEncoded(u.EscapedPath()), decodeName(u.Path)
	parameters := strings.Split(u.RawQuery, "&")
	for i, parameter := range parameters {
		if strings.HasPrefix(parameter, "prefix=") {
			parameters[i] = decodeEncoded(parameter)
		}
	}
	u.RawQuery = strings.Join(parameters, "&")
	return &u
}

// decodeS3Names serves the three calls that Go CDK makes on S3.
func decodeS3Names(stack *middleware.Stack) error {
	decode := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		switch input := in.Parameters.(type) {
		case *s3.GetObjectInput:
			input.Key = new(decodeName(*input.Key))
		case *s3.HeadObjectInput:
			input.Key = new(decodeName(*input.Key))
		case *s3.ListObjectsV2Input:
			input.Prefix = new(decodeName(valueOf(input.Prefix)))
		}
		return next.HandleInitialize(ctx, in)
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("DecodeNames", decode), middleware.Before)
}

type decodeGCSNames struct{ next http.RoundTripper }

func (d decodeGCSNames) RoundTrip(request *http.Request) (*http.Response, error) {
	decoded := *request
	decoded.URL = decodeURL(*request.URL)
	return d.next.RoundTrip(&decoded)
}

type decodeAzureNames struct{}

func (decodeAzureNames) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	raw.URL = decodeURL(*raw.URL)
	for name, values := range raw.Header {
		if strings.EqualFold(name, "x-ms-copy-source") {
			values[0] = decodeEncoded(values[0])
		}
	}
	return request.Next()
}
