package links

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
)

func TestPublicBasesMatchWholeSegmentsAndTheLongestWins(t *testing.T) {
	bases, err := parsePublicBases([]string{
		"s3://bucket/open=https://cdn.test/",
		"s3://bucket/open/year=2026/?region=x=http://new.test/a=b",
		"mem://=http://memory.test",
	})
	require.NoError(t, err)
	for address, want := range map[string]string{
		"s3://bucket/open/a%20b/c%2B%23%25%C3%A9": "https://cdn.test/a%20b/c%2B%23%25%C3%A9",
		"s3://bucket/open/year%3D2026/x":          "http://new.test/a=b/x",
		"memory:///d.lance/data/x":                "http://memory.test/d.lance/data/x",
		"s3://bucket/open-secret/x":               "",
		"s3://bucket2/open/x":                     "",
	} {
		require.Equal(t, want, bases.url(address), address)
	}
}

func TestMalformedPublicBasesAreRefused(t *testing.T) {
	for _, pair := range []string{"s3://bucket", "s3://bucket=ftp://host", "relative=http://host", "/a=http://host?x", "/a=http://"} {
		_, err := parsePublicBases([]string{pair})
		require.ErrorContains(t, err, "--public-base", pair)
	}
}

func TestAPublicRootNeedsAKeyOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "www", "root"), 0o750))
	require.NoError(t, os.Symlink(filepath.Join(dir, "www", "root"), filepath.Join(dir, "link")))
	root, err := blobstore.OpenLocal(filepath.Join(dir, "link"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, root.Close()) })

	for folder, exposed := range map[string]bool{"link": true, "www": true, "link/one.lance": false, "other": false} {
		config := MinterConfig{
			Store: root, Budget: budget.New(1<<20, nil),
			PublicURL: testPublicURL, PublicBases: []string{filepath.Join(dir, folder) + "=http://cdn.test"},
		}
		if _, err := NewMinter(config); exposed {
			require.ErrorContains(t, err, "--signing-key-file", folder)
		} else {
			require.NoError(t, err, folder)
		}
		config.SigningKey = []byte(newSecret())
		_, err := NewMinter(config)
		require.NoError(t, err)
	}
}
