// Package cloud opens S3, GCS and Azure buckets as blob stores.
//
// Buckets are named and read through Go CDK. What it cannot do within bounds is
// done on the SDK client beneath it: writing (its writers buffer tens of MiB each
// and leave cancelled uploads behind), signing, and ranged reads. The SDKs'
// own retries are off, so that one policy decides how long a store is waited for.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/location"
)

const (
	defaultUploadMemory = 64 << 20
	defaultPatience     = 15 * time.Second

	publicEndpointSetting = "public_endpoint"
)

// Options are shared by all the buckets of one opener. Zero values are defaults.
type Options struct {
	// UploadMemory bounds the bytes that wait in memory to be uploaded (64 MiB).
	// More wait in unnamed temporary files.
	UploadMemory int64
	// Patience is how long a store that does not answer is retried (15 s).
	Patience   time.Duration
	Registerer prometheus.Registerer
}

// NewOpener returns the function that opens s3://, gs:// and azblob:// URLs. A URL's
// path is the store's top, and its query holds Go CDK's settings for the bucket.
// Credentials come from each SDK's usual chain.
func NewOpener(options Options) blobstore.Opener {
	o := &opener{
		patience: cmp.Or(options.Patience, defaultPatience),
		memory:   &spoolMemory{limit: cmp.Or(options.UploadMemory, defaultUploadMemory)},
		retries: promauto.With(options.Registerer).NewCounter(prometheus.CounterOpts{
			Name: "lance_flight_store_retries_total", Help: "Requests to a bucket that were sent again.",
		}),
		hedges: promauto.With(options.Registerer).NewCounter(prometheus.CounterOpts{
			Name: "lance_flight_store_hedges_total", Help: "Late reads of a bucket that were sent a second time.",
		}),
	}
	return o.open
}

// WithPublicEndpoint returns a bucket's URL with the address that its presigned
// URLs carry, for clients that reach the store by another name than the server does.
// It returns any other URL, and any URL for an empty endpoint, unchanged.
func WithPublicEndpoint(bucketURL, endpoint string) string {
	u, err := url.Parse(bucketURL)
	if err != nil || endpoint == "" || services[u.Scheme] == nil {
		return bucketURL
	}
	settings := u.Query()
	settings.Set(publicEndpointSetting, endpoint)
	u.RawQuery = settings.Encode()
	return u.String()
}

// address is what a service is opened from.
type address struct {
	bucket   string
	settings url.Values
	public   *url.URL // nil without a public endpoint
}

// take removes a setting, so that those that remain can be passed on or refused.
func (a address) take(name string) string {
	defer a.settings.Del(name)
	return a.settings.Get(name)
}

var services = map[string]func(context.Context, address, *transport) (service, error){
	"s3": openS3, "gs": openGCS, "azblob": openAzure, "az": openAzure,
}

type opener struct {
	patience time.Duration
	memory   *spoolMemory
	retries  prometheus.Counter
	hedges   prometheus.Counter
}

func (o *opener) open(ctx context.Context, rawURL string) (*blobstore.Store, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, fmt.Errorf("the bucket URL is malformed: %w", errors.Unwrap(err))
	}
	d, err := o.openDriver(ctx, u)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s://%s: %w", u.Scheme, u.Host, err)
	}
	return blobstore.New(d), nil
}

func (o *opener) openDriver(ctx context.Context, u *url.URL) (*driver, error) {
	settings, err := url.ParseQuery(u.RawQuery)
	openService := services[u.Scheme]
	switch {
	case err != nil:
		return nil, err
	case openService == nil:
		return nil, errors.New("the stores are s3://, gs://, azblob://, mem:// and directories")
	case u.Host == "":
		return nil, errors.New("the URL names no bucket")
	case u.User != nil:
		return nil, errors.New("credentials belong in the environment, not in the URL")
	}
	a := address{bucket: u.Host, settings: settings}
	prefix, err := cleanPrefix(u.Path + "/" + a.take("prefix"))
	if err != nil {
		return nil, err
	}
	bucketURL := u.Scheme + "://" + u.Host
	traits := blobstore.Traits{URL: bucketURL + "/" + location.Escape(prefix), Settings: settings.Encode(), Remote: true}
	if public := a.take(publicEndpointSetting); public != "" {
		if a.public, err = parseEndpoint(publicEndpointSetting, public); err != nil {
			return nil, err
		}
	}
	t := newTransport(o.hedges)
	s, err := openService(ctx, a, t)
	if err != nil {
		return nil, err
	}
	d := &driver{
		transport: t, traits: traits, prefix: prefix, memory: o.memory,
		smallParts: defaultSmallParts, largePartBytes: defaultLargePartBytes,
		retrier: retrier{service: s, bucketURL: bucketURL, patience: o.patience, retries: o.retries},
	}
	d.unordered.Store(isDirectoryBucket(a.bucket))
	return d, nil
}

// cleanPrefix returns a path as the start of object names: empty, or ending in a slash.
func cleanPrefix(path string) (string, error) {
	var prefix string
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if segment == "." || segment == ".." {
			return "", fmt.Errorf("the path has a %q segment", segment)
		}
		prefix += segment + "/"
	}
	return prefix, nil
}

func parseEndpoint(setting, value string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(value, "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("%s must be a URL that starts with http:// or https://", setting)
	}
	return u, nil
}
