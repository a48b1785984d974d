package cloud

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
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
		return &s3Ranges{}, nil // a directory bucket, say, which signs in its own way
	}
	return &s3Ranges{
		folder: strings.TrimSuffix(address, key), region: options.Region, credentials: options.Credentials, client: options.HTTPClient,
		signer: v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }),
	}, nil
}

func (s *s3Service) openRange(ctx context.Context, name string, offset, length int64) (_ io.ReadCloser, size int64, err error) {
	ranges := s.ranges.Load()
	if ranges == nil {
		if ranges, err = s.newS3Ranges(ctx); err != nil {
			return nil, 0, err
		}
		s.ranges.Store(ranges)
	}
	if ranges.folder == "" {
		return openCDKRange(ctx, s.cdk, name, offset, length)
	}
	response, err := ranges.get(ctx, name, offset, length)
	if err != nil {
		return nil, 0, err
	}
	if size, err = startOfRange(response, offset); err != nil {
		_ = response.Body.Close()
		return nil, 0, err
	}
	return response.Body, size, nil
}

func (r *s3Ranges) get(ctx context.Context, name string, offset, length int64) (*http.Response, error) {
	credentials, err := r.credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.folder+escapeName(name), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	request.Header.Set("X-Amz-Content-Sha256", emptySHA256)
	if err := r.signer.SignHTTP(ctx, credentials, request, emptySHA256, "s3", r.region, time.Now()); err != nil {
		return nil, err
	}
	return r.client.Do(request)
}

// startOfRange leaves an answer's body at offset, and returns the object's size.
func startOfRange(response *http.Response, offset int64) (size int64, err error) {
	switch response.StatusCode {
	case http.StatusPartialContent:
		bounds, total, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
		size, err = strconv.ParseInt(total, 10, 64)
		if err != nil || offset < size && !strings.HasPrefix(bounds, "bytes "+strconv.FormatInt(offset, 10)+"-") {
			return 0, errors.New("it answered with another range than was asked for")
		}
		return size, nil
	case http.StatusOK: // the whole object
		if size = response.ContentLength; size < 0 {
			return 0, errors.New("it ignored the range that was asked for")
		}
		_, err = io.CopyN(io.Discard, response.Body, min(offset, size))
		return size, err
	}
	var answer smithy.GenericAPIError
	_ = xml.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&answer)
	return 0, &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: response}, Err: &answer}
}
