package cloud

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/storage"
	"gocloud.dev/blob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/gcp"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/location"
	"github.com/lance-flight/lance-flight/wire"
)

// signingCooldown is how long after a failure GCS is not asked to sign again. Without a
// private key each signature is a call to IAM, which the credentials may not allow.
const signingCooldown = time.Minute

// iamKeyLife is how long a signature by IAM is sure to hold, as Google rotates its keys.
const iamKeyLife = 12 * time.Hour

type gcsService struct {
	cdk        *blob.Bucket
	handle     *storage.BucketHandle
	http       *http.Client
	objectsURL string
	uploadURL  string

	signing       *storage.SignedURLOptions // nil where nothing can sign
	hasKey        bool                      // so that it signs without IAM
	signingFailed atomic.Int64              // Unix nanoseconds
}

func openGCS(ctx context.Context, a address, t *transport) (service, error) {
	signing := &storage.SignedURLOptions{Scheme: storage.SigningSchemeV4, Method: http.MethodGet, GoogleAccessID: a.take("access_id")}
	anonymous, err := strconv.ParseBool(cmp.Or(a.take("anonymous"), "false"))
	if err != nil {
		return nil, errors.New("anonymous must be true or false")
	}
	if path := a.take("private_key_path"); path != "" {
		if signing.PrivateKey, err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	for name := range a.settings {
		return nil, fmt.Errorf("unknown query parameter %q", name)
	}
	endpoint := &url.URL{Scheme: "https", Host: "storage.googleapis.com"}
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		if endpoint, err = parseEndpoint("STORAGE_EMULATOR_HOST", emulator); err != nil {
			return nil, err
		}
		anonymous = true
	}
	public := cmp.Or(a.public, endpoint)
	signing.Hostname, signing.Insecure = public.Host, public.Scheme == "http"
	origin := endpoint.Scheme + "://" + endpoint.Host
	objects := "/storage/v1/b/" + url.PathEscape(a.bucket) + "/o"
	s := &gcsService{
		signing:    signing,
		hasKey:     signing.PrivateKey != nil,
		objectsURL: origin + objects + "/",
		uploadURL:  origin + "/upload" + objects,
	}
	if anonymous && signing.PrivateKey == nil {
		s.signing = nil
	}
	// Credentials are refreshed under this context for as long as the store is open.
	return s, s.connect(context.WithoutCancel(ctx), a.bucket, t, anonymous)
}

func (s *gcsService) connect(ctx context.Context, bucket string, t *transport, anonymous bool) error {
	options := []option.ClientOption{storage.WithJSONReads()}
	if anonymous {
		s.http, options = t.client(decodeGCSNames{t}), append(options, option.WithoutAuthentication())
	} else {
		credentials, err := gcp.DefaultCredentials(ctx)
		if err != nil {
			return err
		}
		authorized, err := gcp.NewHTTPClient(t, gcp.CredentialsTokenSource(credentials))
		if err != nil {
			return err
		}
		s.hasKey = s.hasKey || bytes.Contains(credentials.JSON, []byte(`"private_key"`))
		s.http = t.client(decodeGCSNames{authorized.Transport})
	}
	client, err := storage.NewClient(ctx, append(options, option.WithHTTPClient(s.http))...)
	if err != nil {
		return err
	}
	client.SetRetry(storage.WithPolicy(storage.RetryNever))
	s.handle = client.Bucket(bucket)
	s.cdk, err = gcsblob.OpenBucket(ctx, nil, bucket, &gcsblob.Options{Client: client})
	return err
}

func (s *gcsService) bucket() *blob.Bucket { return s.cdk }

func (s *gcsService) describe(as func(any) bool) (name, stamp string) {
	var attributes storage.ObjectAttrs
	if reader := (*storage.Reader)(nil); !as(&attributes) && as(&reader) {
		attributes.Generation = reader.Attrs.Generation
	}
	return cmp.Or(attributes.Name, attributes.Prefix), strconv.FormatInt(attributes.Generation, 10)
}

func (s *gcsService) status(err error) (code int, name string) {
	if errors.Is(err, storage.ErrObjectNotExist) || errors.Is(err, storage.ErrBucketNotExist) {
		return http.StatusNotFound, ""
	}
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		if len(answer.Errors) > 0 {
			name = answer.Errors[0].Reason
		}
		return answer.Code, name
	}
	return 0, ""
}

// openRange reads an object as it is stored. Unless gzip is accepted, GCS unpacks one that is encoded so, and ignores
// the range. The SDK can accept it, but then skips bytes when it resumes a body.
func (s *gcsService) openRange(ctx context.Context, name string, offset, length int64) (*rangeBody, error) {
	address := s.objectsURL + strings.ReplaceAll(location.Escape(protectName(name)), "/", "%2F") + "?alt=media"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Range", byteRange(offset, length))
	request.Header.Set("Accept-Encoding", "gzip")
	response, err := s.http.Do(request)
	if err != nil {
		return nil, err
	}
	err = googleapi.CheckResponse(response)
	stored := response.Header.Get("X-Goog-Stored-Content-Encoding")
	if err == nil && stored != "" && (stored == "gzip") != (response.Header.Get("Content-Encoding") == "gzip") {
		err = wire.Errorf(wire.Unsupported, "%s: GCS %w", name, refusal("does not serve this object as it is stored"))
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return bodyFrom(response, offset, "X-Goog-Generation")
}

func (s *gcsService) put(ctx context.Context, name string, body *io.SectionReader, ifAbsent bool) error {
	object := s.handle.Object(name)
	if ifAbsent {
		object = object.If(storage.Conditions{DoesNotExist: true})
	}
	w := object.NewWriter(ctx)
	w.ContentType, w.ChunkSize = contentType, 0 // one request, and no buffer
	if _, err := io.Copy(w, body); err != nil {
		return err // and the attempt's end stops the writer
	}
	return w.Close()
}

func (s *gcsService) copy(ctx context.Context, from, to string) error {
	return s.cdk.Copy(ctx, to, from, nil)
}

func (s *gcsService) remove(ctx context.Context, name string) error { return s.cdk.Delete(ctx, name) }

func (s *gcsService) presign(_ context.Context, name string, ttl time.Duration, contentType string) (string, error) {
	coolingDown := time.Since(time.Unix(0, s.signingFailed.Load())) < signingCooldown
	if s.signing == nil || coolingDown || !s.hasKey && ttl > iamKeyLife {
		return "", blobstore.ErrCannotSign
	}
	options := *s.signing
	// The SDK reads the clock again, and rounds what is left down.
	options.Expires = time.Now().Add(ttl + time.Second/2)
	if contentType != "" {
		options.QueryParameters = url.Values{"response-content-type": {contentType}}
	}
	signed, err := s.handle.SignedURL(name, &options)
	if err != nil {
		s.signingFailed.Store(time.Now().UnixNano())
		return "", fmt.Errorf("%w: %w", blobstore.ErrCannotSign, err)
	}
	return signed, nil
}

// exchange sends one request of a resumable upload. The SDK's writer would hold a
// buffer of its own for each upload, and retry by its own rules.
func (s *gcsService) exchange(ctx context.Context, method, to, contentRange string, body *io.SectionReader) (status int, _ http.Header, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, to, http.NoBody)
	if err != nil {
		return 0, nil, err
	}
	if body != nil {
		request.Body, request.ContentLength = io.NopCloser(body), body.Size()
	}
	if contentRange != "" {
		request.Header.Set("Content-Range", contentRange)
	}
	request.Header.Set("X-Upload-Content-Type", contentType)
	response, err := s.http.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPermanentRedirect { // "resume incomplete"
		err = googleapi.CheckResponse(response)
	}
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode, response.Header, err
}

func (s *gcsService) beginUpload(ctx context.Context, name string) (upload, error) {
	query := url.Values{"uploadType": {"resumable"}, "name": {name}}
	_, header, err := s.exchange(ctx, http.MethodPost, s.uploadURL+"?"+query.Encode(), "", nil)
	if err != nil {
		return nil, err
	}
	return &gcsUpload{service: s, session: header.Get("Location")}, nil
}

// gcsUpload is a resumable upload, which takes its parts in order.
type gcsUpload struct {
	service  *gcsService
	session  string
	kept     int64 // bytes that the store has confirmed
	finished bool
}

// gcsQuantum is what every part but the last is a multiple of.
const gcsQuantum = 256 << 10

func (u *gcsUpload) concurrency() int { return 1 }

func (u *gcsUpload) sendPart(ctx context.Context, _ int, offset int64, body *io.SectionReader) error {
	end, total := offset+body.Size(), "*"
	if body.Size()%gcsQuantum != 0 {
		total = strconv.FormatInt(end, 10)
	}
	from := min(max(u.kept, offset), end-1)
	rest := io.NewSectionReader(body, from-offset, end-from)
	if err := u.send(ctx, fmt.Sprintf("bytes %d-%d/%s", from, end-1, total), rest); err != nil || u.finished || u.kept >= end {
		return err
	}
	if u.kept > from {
		return errResumed
	}
	return errors.New("it kept none of a part")
}

func (u *gcsUpload) send(ctx context.Context, contentRange string, body *io.SectionReader) error {
	status, header, err := u.service.exchange(ctx, http.MethodPut, u.session, contentRange, body)
	if err != nil {
		return err
	}
	u.finished = status != http.StatusPermanentRedirect
	if last, err := strconv.ParseInt(strings.TrimPrefix(header.Get("Range"), "bytes=0-"), 10, 64); err == nil {
		u.kept = last + 1
	}
	return nil
}

func (u *gcsUpload) complete(ctx context.Context, _ int, size int64) error {
	if u.finished {
		return nil
	}
	if err := u.send(ctx, fmt.Sprintf("bytes */%d", size), nil); err != nil || u.finished {
		return err
	}
	return errors.New("it left a whole upload unfinished")
}

func (u *gcsUpload) abort(ctx context.Context) error {
	if u.finished {
		return nil
	}
	_, _, err := u.service.exchange(ctx, http.MethodDelete, u.session, "", nil)
	return err
}
