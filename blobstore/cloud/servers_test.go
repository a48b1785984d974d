package cloud_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/blobstore/cloud"
)

const (
	bucket       = "lance"
	accessKey    = "testkey"
	secretKey    = "testsecret"
	azureAccount = "test"
	azureKey     = "dGVzdGtleQ=="
	startTimeout = 2 * time.Minute
)

var (
	scratch   string
	stops     []func()
	nextStore atomic.Int64
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "cloud-test-"); err != nil {
		panic(err)
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AZURE_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AZURE_STORAGE_ACCOUNT": azureAccount, "AZURE_STORAGE_KEY": azureKey,
	} {
		_ = os.Setenv(name, value)
	}
	code := m.Run()
	for _, stop := range stops {
		stop()
	}
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

// server is a real store on loopback, with one bucket. It starts on first use.
type server struct {
	name  string
	start func() (host string, err error)
	// url names a folder of a bucket on the server at host.
	url func(t *testing.T, host, folder string) string
}

var (
	s3Server = server{"S3", sync.OnceValues(startS3), func(_ *testing.T, host, folder string) string {
		return fmt.Sprintf("s3://%s?region=us-east-1&use_path_style=true&endpoint=http://%s", folder, host)
	}}
	gcsServer = server{"GCS", sync.OnceValues(startGCS), func(t *testing.T, host, folder string) string {
		t.Setenv("STORAGE_EMULATOR_HOST", host)
		return fmt.Sprintf("gs://%s?access_id=test@example.com&private_key_path=%s", folder, filepath.Join(scratch, "gcs.pem"))
	}}
	azureServer = server{"Azure", sync.OnceValues(startAzure), func(_ *testing.T, host, folder string) string {
		return fmt.Sprintf("azblob://%s?protocol=http&localemu=true&domain=%s", folder, host)
	}}
)

func onEachServer(t *testing.T, test func(*testing.T, server)) {
	for _, s := range []server{s3Server, gcsServer, azureServer} {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

func (s server) host(t *testing.T) string {
	host, err := s.start()
	require.NoError(t, err, "`make tools` installs the test servers")
	return host
}

// freshURL names an empty folder, as reached through host.
func (s server) freshURL(t *testing.T, host string) string {
	return s.url(t, host, fmt.Sprintf("%s/store%%20%d", bucket, nextStore.Add(1)))
}

func (s server) open(t *testing.T) *blobstore.Store {
	return openURL(t, s.freshURL(t, s.host(t)), cloud.Options{})
}

func openURL(t *testing.T, url string, options cloud.Options) *blobstore.Store {
	store, err := cloud.NewOpener(options)(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

// launch runs a tool on a free port until makeBucket succeeds there.
func launch(tool string, env []string, args func(port string) []string, makeBucket func(host string) error) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	host := listener.Addr().String()
	_ = listener.Close()
	_, port, _ := net.SplitHostPort(host)
	path, err := filepath.Abs(filepath.Join("..", "..", ".tools", tool))
	if err != nil {
		return "", err
	}
	command := exec.Command(path, args(port)...)
	command.Dir, command.Env = scratch, append(os.Environ(), env...)
	if err := command.Start(); err != nil {
		return "", err
	}
	stops = append(stops, func() { _, _ = command.Process.Kill(), command.Wait() })
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(50 * time.Millisecond) {
		if err := makeBucket(host); err == nil || time.Now().After(deadline) {
			return host, err
		}
	}
}

func s3Client(host string) *s3.Client {
	return s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: new("http://" + host), UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
}

func startS3() (string, error) {
	dir := filepath.Join(scratch, "s3")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return launch("bin/versitygw", []string{"ROOT_ACCESS_KEY=" + accessKey, "ROOT_SECRET_KEY=" + secretKey},
		func(port string) []string {
			return []string{"--port", "127.0.0.1:" + port, "--keep-alive", "--quiet", "posix", dir}
		},
		func(host string) error {
			_, err := s3Client(host).CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: new(bucket)})
			return err
		})
}

func startGCS() (string, error) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		return "", err
	}
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	if err := os.WriteFile(filepath.Join(scratch, "gcs.pem"), pem.EncodeToMemory(block), 0o600); err != nil {
		return "", err
	}
	return launch("bin/fake-gcs-server", nil,
		func(port string) []string {
			return []string{"-scheme", "http", "-backend", "memory", "-host", "127.0.0.1", "-port", port, "-public-host", "127.0.0.1:" + port}
		},
		func(host string) error {
			response, err := http.Post("http://"+host+"/storage/v1/b", "application/json", strings.NewReader(`{"name":"`+bucket+`"}`))
			if err != nil {
				return err
			}
			return response.Body.Close()
		})
}

func startAzure() (string, error) {
	return launch("azurite/node_modules/.bin/azurite-blob", []string{"AZURITE_ACCOUNTS=" + azureAccount + ":" + azureKey},
		func(port string) []string {
			return []string{"--blobHost", "127.0.0.1", "--blobPort", port, "--disableTelemetry", "--inMemoryPersistence", "--silent", "--skipApiVersionCheck"}
		},
		func(host string) error {
			key, err := container.NewSharedKeyCredential(azureAccount, azureKey)
			if err != nil {
				return err
			}
			options := &container.ClientOptions{}
			options.Retry.MaxRetries = -1
			client, err := container.NewClientWithSharedKeyCredential("http://"+host+"/"+azureAccount+"/"+bucket, key, options)
			if err == nil {
				_, err = client.Create(context.Background(), nil)
			}
			return err
		})
}
