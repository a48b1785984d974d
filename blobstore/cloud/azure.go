package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	azblob "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	azservice "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/location"
)

const (
	// folderMetadata is "true" on a blob that stands for a folder.
	folderMetadata   = "hdi_isfolder"
	copyPollInterval = 200 * time.Millisecond
)

var azureHeaders = &azblob.HTTPHeaders{BlobContentType: new(contentType)}

type azureService struct {
	cdk       *blob.Bucket
	account   *azservice.Client
	client    *container.Client
	name      string
	sharedKey *azblob.SharedKeyCredential // nil with other credentials, which cannot sign
	publicURL string                      // of the container
	dataLake  atomic.Bool                 // the account is known to have a hierarchical namespace
}

func openAzure(ctx context.Context, a address, t *transport) (service, error) {
	s := &azureService{name: a.bucket}
	options := &azservice.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: t.client(nil), Retry: policy.RetryOptions{MaxRetries: -1}, PerCallPolicies: []policy.Policy{decodeAzureNames{}},
	}}
	cdk := azureblob.URLOpener{ServiceURLOptions: *azureblob.NewDefaultServiceURLOptions()}
	account := cmp.Or(a.settings.Get("storage_account"), cdk.ServiceURLOptions.AccountName)
	token := cdk.ServiceURLOptions.SASToken
	connection := cmp.Or(os.Getenv("AZURE_STORAGE_CONNECTION_STRING"), os.Getenv("AZURE_STORAGEBLOB_CONNECTIONSTRING"))
	endpoint := a.take("endpoint")
	if endpoint != "" {
		if _, err := parseEndpoint("endpoint", endpoint); err != nil {
			return nil, err
		}
		endpoint = strings.TrimSuffix(endpoint+"?"+token, "?")
	}
	if endpoint != "" || connection != "" && len(a.settings) == 0 {
		// Go CDK's address is not used then, and it would refuse plain HTTP beyond loopback.
		cdk.ServiceURLOptions = azureblob.ServiceURLOptions{AccountName: cmp.Or(account, "none"), SASToken: token}
	}
	cdk.MakeClient = func(serviceURL azureblob.ServiceURL, _ azureblob.ContainerName) (_ *container.Client, err error) {
		s.account, err = s.connect(cmp.Or(endpoint, string(serviceURL)), account, token, connection, options)
		if err != nil {
			return nil, err
		}
		s.client = s.account.NewContainerClient(s.name)
		return s.client, nil
	}
	var err error
	if s.cdk, err = cdk.OpenBucketURL(ctx, &url.URL{Host: a.bucket, RawQuery: a.settings.Encode()}); err != nil {
		return nil, err
	}
	s.publicURL, _, _ = strings.Cut(s.client.URL(), "?")
	if a.public != nil {
		s.publicURL = a.public.JoinPath(a.bucket).String()
	}
	return s, nil
}

// connect tries the kinds of credential in Go CDK's order.
func (s *azureService) connect(serviceURL, account, token, connection string, options *azservice.ClientOptions,
) (*azservice.Client, error) {
	accountURL, err := url.JoinPath(serviceURL, "/")
	if err != nil {
		return nil, errors.New("the account's URL is malformed")
	}
	switch key := os.Getenv("AZURE_STORAGE_KEY"); {
	case account != "" && key != "":
		if s.sharedKey, err = azblob.NewSharedKeyCredential(account, key); err != nil {
			return nil, fmt.Errorf("AZURE_STORAGE_KEY: %w", err)
		}
		return azservice.NewClientWithSharedKeyCredential(accountURL, s.sharedKey, options)
	case token != "":
		return azservice.NewClientWithNoCredential(accountURL, options)
	case connection != "":
		if key := connectionField(connection, "AccountKey"); key != "" {
			s.sharedKey, _ = azblob.NewSharedKeyCredential(connectionField(connection, "AccountName"), key)
		}
		return azservice.NewClientFromConnectionString(connection, options)
	}
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	return azservice.NewClient(accountURL, credential, options)
}

func connectionField(connection, name string) string {
	for field := range strings.SplitSeq(connection, ";") {
		if value, ok := strings.CutPrefix(field, name+"="); ok {
			return value
		}
	}
	return ""
}

func (s *azureService) bucket() *blob.Bucket { return s.cdk }

func (s *azureService) describe(as func(any) bool) (name, stamp string) {
	if entry := (container.BlobItem{}); as(&entry) {
		return valueOf(entry.Name), string(valueOf(valueOf(entry.Properties).ETag))
	}
	if folder := (container.BlobPrefix{}); as(&folder) {
		return valueOf(folder.Name), ""
	}
	if properties := (azblob.GetPropertiesResponse{}); as(&properties) {
		return "", string(valueOf(properties.ETag))
	}
	var download azblob.DownloadStreamResponse
	as(&download)
	return "", string(valueOf(download.ETag))
}

func (s *azureService) beforeList(as func(any) bool) error {
	if options := new(container.ListBlobsHierarchyOptions); as(&options) {
		options.Include.Metadata = true
	}
	return nil
}

func (s *azureService) isFolder(as func(any) bool) bool {
	var entry container.BlobItem
	if folder := (container.BlobPrefix{}); !as(&entry) && as(&folder) {
		entry.Properties = folder.Properties
	}
	kind := valueOf(valueOf(entry.Properties).ResourceType) // which only a Data Lake gives
	if kind != "" {
		s.dataLake.Store(true)
	}
	return kind == "directory" || valueOf(entry.Metadata[folderMetadata]) == "true"
}

func (s *azureService) keepsFolders() bool { return s.dataLake.Load() }

func (s *azureService) status(err error) (code int, name string) {
	if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return answer.StatusCode, answer.ErrorCode
	}
	return 0, ""
}

func (s *azureService) openRange(ctx context.Context, name string, offset, length int64) (*rangeBody, error) {
	return openCDKRange(ctx, s, name, offset, length)
}

func (s *azureService) put(ctx context.Context, name string, body *io.SectionReader, ifAbsent bool) error {
	options := &blockblob.UploadOptions{HTTPHeaders: azureHeaders}
	if ifAbsent {
		options.AccessConditions = &azblob.AccessConditions{
			ModifiedAccessConditions: &azblob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)},
		}
	}
	_, err := s.client.NewBlockBlobClient(protectName(name)).Upload(ctx, streaming.NopCloser(body), options)
	return err
}

// copy waits for the store to finish, which it may do after it has answered. Go CDK's panics when a poll fails.
func (s *azureService) copy(ctx context.Context, from, to string) error {
	target := s.client.NewBlobClient(protectName(to))
	started, err := target.StartCopyFromURL(ctx, s.client.NewBlobClient(protectName(from)).URL(), nil)
	if err != nil && !bloberror.HasCode(err, bloberror.PendingCopyOperation) { // which an earlier attempt started
		return err
	}
	status := cmp.Or(valueOf(started.CopyStatus), azblob.CopyStatusTypePending)
	for status == azblob.CopyStatusTypePending {
		select {
		case <-time.After(copyPollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
		properties, err := target.GetProperties(ctx, nil)
		if err == nil {
			status = valueOf(properties.CopyStatus)
		} else if code, _ := s.status(err); code == http.StatusNotFound || code == http.StatusForbidden {
			return err // after any other, the copy goes on
		}
	}
	if status != azblob.CopyStatusTypeSuccess {
		return fmt.Errorf("its copy ended as %q", status)
	}
	return nil
}

func (s *azureService) remove(ctx context.Context, name string) error {
	return s.cdk.Delete(ctx, name)
}

func (s *azureService) presign(_ context.Context, name string, ttl time.Duration, contentType string) (string, error) {
	if s.sharedKey == nil {
		return "", blobstore.ErrCannotSign
	}
	// With no start time, the URL works whatever the store's clock says.
	signature, err := sas.BlobSignatureValues{
		ExpiryTime: time.Now().UTC().Add(ttl), Permissions: (&sas.BlobPermissions{Read: true}).String(),
		ContainerName: s.name, BlobName: name, ContentType: contentType,
	}.SignWithSharedKey(s.sharedKey)
	if err != nil {
		return "", err
	}
	return s.publicURL + "/" + location.Escape(name) + "?" + signature.Encode(), nil
}

func (s *azureService) beginUpload(_ context.Context, name string) (upload, error) {
	return azureUpload{s.client.NewBlockBlobClient(protectName(name))}, nil
}

// azureUpload is a block blob, which does not exist until its blocks are committed.
type azureUpload struct{ client *blockblob.Client }

func blockID(number int) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%09d", number))
}

func (u azureUpload) concurrency() int { return partConcurrency }

func (u azureUpload) sendPart(ctx context.Context, number int, _ int64, body *io.SectionReader) error {
	_, err := u.client.StageBlock(ctx, blockID(number), streaming.NopCloser(body), nil)
	return err
}

func (u azureUpload) complete(ctx context.Context, parts int, _ int64) error {
	ids := make([]string, parts)
	for i := range ids {
		ids[i] = blockID(i + 1)
	}
	_, err := u.client.CommitBlockList(ctx, ids, &blockblob.CommitBlockListOptions{HTTPHeaders: azureHeaders})
	return err
}

// abort has nothing to ask: Azure drops uncommitted blocks after a week.
func (u azureUpload) abort(context.Context) error { return nil }
