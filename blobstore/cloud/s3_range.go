package cloud

import (
	"context"
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/lance-flight/lance-flight/internal/location"
)

const (
	emptySHA256   = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	maxErrorBytes = 64 << 10
)

// s3Ranges sends the one request that a read makes by the hundred. The SDK builds
// its middleware and resolves the endpoint anew for each call, which costs more
// than the request itself; here it only signs.
type s3Ranges struct {
	folder      string // the bucket's URL, ending in a slash; empty if the SDK must do it all
	region      string
	credentials aws.CredentialsProvider
	signer      *v4.Signer
	client      aws.HTTPClient
}

// newS3Ranges learns where and how the SDK would send a request by having it presign one.
func (s *s3Service) newS3Ranges(ctx context.Context) (*s3Ranges, error) {
	if s.signer == nil {
		return &s3Ranges{}, nil
	}
	const key = "key"
	sample, err := s3.NewPresignClient(s.client).PresignGetObject(ctx, &s3.GetObjectInput{Bucket: s.name, Key: new(key)})
	if err != nil {
		return nil, err
	}
	address, query, _ := strings.Cut(sample.URL, "?")
	parameters, _ := url.ParseQuery(query)
	options := s.client.Options()
	if !strings.HasSuffix(parameters.Get("X-Amz-Credential"), "/"+options.Region+"/s3/aws4_request") {
		return &s3Ranges{}, nil // an access point on Outposts, say, which signs in its own way
	}
	return &s3Ranges{
		folder: strings.TrimSuffix(address, key), region: options.Region, credentials: options.Credentials, client: options.HTTPClient,
		signer: v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }),
	}, nil
}

func (s *s3Service) openRange(ctx context.Context, name string, offset, length int64) (_ *rangeBody, err error) {
	ranges := s.ranges.Load()
	if ranges == nil {
		if ranges, err = s.newS3Ranges(ctx); err != nil {
			return nil, err
		}
		s.ranges.Store(ranges)
	}
	if ranges.folder == "" {
		return openCDKRange(ctx, s, name, offset, length)
	}
	response, err := ranges.get(ctx, name, offset, length)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		var answer smithy.GenericAPIError
		_ = xml.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&answer)
		return nil, &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: response}, Err: &answer}
	}
	return bodyFrom(response, offset, "ETag")
}

func (r *s3Ranges) get(ctx context.Context, name string, offset, length int64) (*http.Response, error) {
	credentials, err := r.credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.folder+location.Escape(name), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Range", byteRange(offset, length))
	request.Header.Set("X-Amz-Content-Sha256", emptySHA256)
	if err := r.signer.SignHTTP(ctx, credentials, request, emptySHA256, "s3", r.region, time.Now()); err != nil {
		return nil, err
	}
	return r.client.Do(request)
}
