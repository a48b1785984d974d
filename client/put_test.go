package client_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/internal/server"
	"github.com/lance-flight/lance-flight/wire"
)

func fromJSON(t *testing.T, schema *arrow.Schema, rows string, args ...any) arrow.RecordBatch {
	for i, arg := range args {
		if payload, ok := arg.([]byte); ok {
			args[i] = base64.StdEncoding.EncodeToString(payload)
		}
	}
	batch, _, err := array.RecordFromJSON(checked(t), schema, strings.NewReader(fmt.Sprintf(rows, args...)))
	require.NoError(t, err)
	t.Cleanup(batch.Release)
	return batch
}

func TestPutKeepsNullEmptyAndEverySize(t *testing.T) {
	dataset := small(connect(t, serve(t, server.Config{}).FlightAddr(), client.Config{})).Dataset("pets")
	payloads := [][]byte{noise(10, 0), nil, {}, noise(70*kib, 1), noise(oversized, 2), nil, noise(32*kib, 3), noise(64*kib, 4), {}}
	result := put(t, dataset, pets(t, 0, payloads...))
	require.Equal(t, wire.Committed, result.State)
	require.EqualValues(t, len(payloads), result.Rows)
	requirePayloads(t, payloads, payloadsOf(t, dataset, "image", client.ReadOptions{}))
}

func TestPutSendsOnlyTheRowsOfASlice(t *testing.T) {
	dataset := small(connect(t, serve(t, server.Config{}).FlightAddr(), client.Config{})).Dataset("pets")
	large := noise(200*kib, 0)
	slice := blobBatch(t, 0, &client.Blob{Data: large}, nil, &client.Blob{Data: []byte("b")}, &client.Blob{Data: large}, nil).NewSlice(1, 4)
	defer slice.Release()
	put(t, dataset, client.FromBatches(slice))
	requirePayloads(t, [][]byte{nil, []byte("b"), large}, payloadsOf(t, dataset, "image", client.ReadOptions{}))
	require.Equal(t, []int64{1, 2, 3}, idsOf(t, dataset, client.ScanOptions{}))
}

func TestLargeBlobsInAPlainBinaryColumnGoAhead(t *testing.T) {
	address := serve(t, server.Config{}).FlightAddr()
	p := newProxy(t, address)
	dataset := small(connect(t, p.address, client.Config{})).Dataset("pets")
	schema := arrow.NewSchema([]arrow.Field{{Name: "image", Type: arrow.BinaryTypes.Binary, Nullable: true}}, nil)
	large := noise(300*kib, 0)
	source := client.FromBatches(fromJSON(t, schema, `[{"image": %q}, {"image": null}, {"image": ""}]`, large))
	// The second put leaves it to the dataset to say that this is a blob column.
	for _, options := range []client.PutOptions{{BlobColumns: []string{"image"}}, {}} {
		seen := make(chan struct{}, 1)
		p.breakOn(1, func(sent traffic) bool {
			if bytes.Contains(sent.data, []byte(wire.OpPutBlob)) && len(seen) == 0 {
				seen <- struct{}{}
			}
			return false
		})
		_, err := dataset.Put(t.Context(), source, options)
		require.NoError(t, err)
		require.Len(t, seen, 1)
	}
	requirePayloads(t, [][]byte{large, nil, {}, large, nil, {}}, payloadsOf(t, dataset, "image", client.ReadOptions{}))
}

var nestedSchema = arrow.NewSchema([]arrow.Field{
	{Name: "clip", Type: arrow.StructOf(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, client.BlobField("video")), Nullable: true},
	{Name: "frames", Type: arrow.ListOfField(client.BlobField("item")), Nullable: true},
}, nil)

func nestedRows(t *testing.T, video, frame []byte) client.Source {
	return client.FromBatches(fromJSON(t, nestedSchema, `[
		{"clip": {"n": 1, "video": {"data": "YQ=="}}, "frames": [{"data": "Yg=="}, null]},
		{"clip": null, "frames": null},
		{"clip": {"n": 3, "video": {"data": %q}}, "frames": [{"data": %[2]q, "source_id": "f"}, {"data": ""}, {"data": %[2]q, "source_id": "f"}]},
		{"clip": {"n": 4, "video": null}, "frames": []}]`, video, frame))
}

func requireNested(t *testing.T, dataset *client.Dataset, video, frame []byte) {
	rows, err := dataset.Take(t.Context(), []uint64{0, 1, 2, 3})
	require.NoError(t, err)
	got, err := json.Marshal(rows)
	require.NoError(t, err)
	want := fmt.Sprintf(`[{"clip":{"n":1,"video":"YQ=="},"frames":["Yg==",null]},{"clip":null,"frames":null},`+
		`{"clip":{"n":3,"video":%q},"frames":[%[2]q,"",%[2]q]},{"clip":{"n":4,"video":null},"frames":[]}]`,
		base64.StdEncoding.EncodeToString(video), base64.StdEncoding.EncodeToString(frame))
	require.True(t, want == string(got), "%.300s", got)
}

func TestLargeBlobsInsideStructsAndLists(t *testing.T) {
	dataset := small(connect(t, serve(t, server.Config{}).FlightAddr(), client.Config{})).Dataset("clips")
	video, frame := noise(oversized, 0), noise(100*kib, 1)
	put(t, dataset, nestedRows(t, video, frame))
	requireNested(t, dataset, video, frame)
}

func diskUse(t *testing.T, folder string) (size int64) {
	require.NoError(t, filepath.Walk(folder, func(_ string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	}))
	return size
}

func TestRowsWithOneSourceIDAreStoredOnce(t *testing.T) {
	root := t.TempDir()
	c := small(connect(t, serve(t, server.Config{Root: root}).FlightAddr(), client.Config{}))
	for name, size := range map[string]int{"packed": 100 * kib, "ahead": 300 * kib} {
		shared := &client.Blob{Data: noise(size, 0), SourceID: "logo"}
		put(t, c.Dataset(name), client.FromBatches(blobBatch(t, 0, shared, shared, shared, shared)))
		require.Less(t, diskUse(t, filepath.Join(root, name+".lance", "data")), int64(size+10*kib), name)
	}
}

func TestReferencesAndIngest(t *testing.T) {
	folder, content := t.TempDir(), noise(1000, 0)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "a.tar"), content, 0o600))
	c := connect(t, serve(t, server.Config{AllowExternal: []string{folder}}).FlightAddr(), client.Config{})
	uri := "file://" + folder + "/a.tar"
	source := client.FromBatches(blobBatch(t, 0, &client.Blob{URI: uri}, &client.Blob{URI: uri, Size: 10}, &client.Blob{URI: uri, Position: 990, Size: 10}))

	_, err := c.Dataset("refused").Put(t.Context(), source, client.PutOptions{})
	requireReason(t, wire.ExternalNotAllowed, err)
	for name, options := range map[string]client.PutOptions{
		"absolute": {AllowExternalBlobOutsideBases: true, CheckExternal: true},
		"based":    {Bases: map[string]string{"shards": "file://" + folder}},
		"ingested": {ExternalBlobMode: wire.Ingest, MaxRowsPerFile: 2, DataStorageVersion: "2.2"},
	} {
		_, err := c.Dataset(name).Put(t.Context(), source, options)
		require.NoError(t, err)
		requirePayloads(t, [][]byte{content, content[:10], content[990:]}, payloadsOf(t, c.Dataset(name), "image", client.ReadOptions{}))
		files, err := c.Dataset(name).TakeBlobs(t.Context(), "image", client.Indices(0))
		require.NoError(t, err)
		require.EqualValues(t, 1000, files[0].Size())
		require.Equal(t, name != "ingested", files[0].ObjectURL().URL == uri)
	}
}

func TestBlobsThatMakeNoSenseAreRefused(t *testing.T) {
	dataset := newDataset(t)
	for _, blob := range []client.Blob{{Data: []byte("a"), URI: "file:///a"}, {Data: []byte("a"), Size: 1}, {URI: "file:///a", Position: 3}} {
		_, err := dataset.Put(t.Context(), client.FromBatches(blobBatch(t, 0, &blob)), client.PutOptions{})
		requireReason(t, wire.BadBlob, err)
	}
}

func TestStagedRowsAppearWithTheirCommit(t *testing.T) {
	dataset := newDataset(t)
	var staged []*wire.PutResult
	for worker := range 3 {
		result, err := dataset.Stage(t.Context(), pets(t, 2*worker, noises(2, 10)...), client.PutOptions{})
		require.NoError(t, err)
		staged = append(staged, result)
	}
	_, err := dataset.Describe(t.Context())
	requireReason(t, wire.DatasetNotFound, err)
	waiting, err := dataset.Uploads(t.Context())
	require.NoError(t, err)
	require.Len(t, waiting, 3)

	aborted, err := dataset.Abort(t.Context(), staged[1].Upload)
	require.NoError(t, err)
	require.Equal(t, []string{staged[1].Upload}, aborted.Aborted)
	for _, replayed := range []bool{false, true} {
		result, err := dataset.Commit(t.Context(), []*wire.PutResult{staged[2], staged[0]}, client.CommitOptions{})
		require.NoError(t, err)
		require.Equal(t, &wire.CommitResult{Version: 1, Rows: 4, Replayed: replayed}, result)
	}
	require.Equal(t, []int64{4, 5, 0, 1}, idsOf(t, dataset, client.ScanOptions{}))
}

func TestASourceThatFailsOrMiscountsCommitsNothing(t *testing.T) {
	dataset := newDataset(t)
	put(t, dataset, pets(t, 0, []byte("a")))
	batch, failure := blobBatch(t, 1, &client.Blob{}), errors.New("the disk is gone")
	for _, rows := range []uint64{0, 1} {
		_, err := dataset.Put(t.Context(), client.Source{Schema: petSchema, Rows: rows, Batches: func(yield func(arrow.RecordBatch, error) bool) {
			_ = yield(batch, nil) && yield(nil, failure)
		}}, client.PutOptions{})
		require.ErrorIs(t, err, failure)
	}
	short := client.FromBatches(batch)
	short.Rows = 2
	_, err := dataset.Put(t.Context(), short, client.PutOptions{})
	requireReason(t, wire.UploadMismatch, err)
	_, err = dataset.Put(t.Context(), client.FromBatches(), client.PutOptions{})
	requireReason(t, wire.BadRequest, err)
	require.Equal(t, []int64{0}, idsOf(t, dataset, client.ScanOptions{}))
}

func TestANamedPutCountsOnceAlsoFromAReader(t *testing.T) {
	dataset := newDataset(t)
	for _, replayed := range []bool{false, true} {
		reader, err := array.NewRecordReader(petSchema, []arrow.RecordBatch{blobBatch(t, 0, nil, nil)})
		require.NoError(t, err)
		result, err := dataset.Put(t.Context(), client.FromReader(reader), client.PutOptions{Upload: "monday"})
		reader.Release()
		require.NoError(t, err)
		require.Equal(t, replayed, result.Replayed)
		require.Equal(t, new(uint64(1)), result.Version)
	}
	require.Equal(t, []int64{0, 1}, idsOf(t, dataset, client.ScanOptions{}))
}

func TestNoRowsCreateAnEmptyDataset(t *testing.T) {
	dataset := newDataset(t)
	put(t, dataset, client.Source{Schema: petSchema})
	rows, err := dataset.Take(t.Context(), nil)
	require.NoError(t, err)
	require.EqualValues(t, 0, rows.NumRows())
	require.Equal(t, "image", rows.ColumnName(1))
}

func TestMergeAndUpkeep(t *testing.T) {
	dataset, ctx := newDataset(t), t.Context()
	payloads := noises(4, 100)
	put(t, dataset, pets(t, 0, payloads[:2]...))
	put(t, dataset, pets(t, 2, payloads[2:]...))
	succeeds := func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}
	succeeds(dataset.Tag(ctx, "first", 1))
	captions := arrow.NewSchema([]arrow.Field{petSchema.Field(0), {Name: "caption", Type: arrow.BinaryTypes.String}}, nil)
	succeeds(dataset.Merge(ctx, client.FromBatches(fromJSON(t, captions, `[{"id": 2, "caption": "two"}]`)), "id", client.PutOptions{}))
	succeeds(dataset.RenameColumns(ctx, map[string]string{"caption": "text"}))
	require.Equal(t, []int64{2}, idsOf(t, dataset, client.ScanOptions{Rows: client.Filter("text = 'two'")}))
	succeeds(dataset.DropColumns(ctx, "text"))

	pinned, description, err := dataset.Pin(ctx)
	require.NoError(t, err)
	require.Len(t, description.Columns, 2)
	succeeds(pinned.Delete(ctx, client.Indices(0)))
	succeeds(dataset.Delete(ctx, client.Filter("id = 3")))
	compacted, err := dataset.Compact(ctx, client.CompactOptions{PurgeDeleted: true})
	require.NoError(t, err)
	require.EqualValues(t, 2, compacted.RowsPurged)
	requirePayloads(t, payloads[1:3], payloadsOf(t, dataset, "image", client.ReadOptions{}))
	requirePayloads(t, payloads, payloadsOf(t, pinned, "image", client.ReadOptions{}))

	succeeds(dataset.Cleanup(ctx, client.CleanupOptions{OlderThan: new(time.Duration(0))}))
	versions, err := dataset.Versions(ctx)
	require.NoError(t, err)
	require.Len(t, versions, 2)
	require.Equal(t, []int64{0, 1}, idsOf(t, dataset.AtTag("first"), client.ScanOptions{}))
	succeeds(dataset.Restore(ctx, 1))
	succeeds(dataset.Untag(ctx, "first"))
	verdict, err := dataset.Verify(ctx, client.VerifyOptions{Deep: true})
	require.NoError(t, err)
	require.True(t, verdict.OK)
	require.Equal(t, []int64{0, 1}, idsOf(t, dataset, client.ScanOptions{}))
	succeeds(dataset.Drop(ctx))
	_, err = dataset.Describe(ctx)
	requireReason(t, wire.DatasetNotFound, err)
}
