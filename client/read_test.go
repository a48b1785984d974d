package client_test

import (
	"bytes"
	"errors"
	"image"
	"image/png"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/internal/server"
	"github.com/lance-flight/lance-flight/wire"
)

func TestReadBlobsWithRangesColumnsAndChunks(t *testing.T) {
	dataset, payloads := newDataset(t), [][]byte{noise(100, 0), nil, noise(250, 1)}
	put(t, dataset, pets(t, 10, payloads...))

	ranged := client.ReadOptions{Rows: client.Indices(2, 0, 2), Ranges: [][2]uint64{{5, 200}, {0, 0}, {249, 1}}}
	requirePayloads(t, [][]byte{payloads[2][5:205], {}, payloads[2][249:]}, payloadsOf(t, dataset, "image", ranged))
	require.Empty(t, payloadsOf(t, dataset, "image", client.ReadOptions{Rows: client.Indices()}))

	var chunks [][4]uint64
	for chunk, err := range dataset.ReadBlobs(t.Context(), "image", client.ReadOptions{Columns: []string{"id"}, ChunkBytes: 100}) {
		require.NoError(t, err)
		id := chunk.Batch.Column(chunk.Batch.Schema().FieldIndices("id")[0]).(*array.Int64).Value(chunk.Row)
		chunks = append(chunks, [4]uint64{uint64(id), chunk.Offset, uint64(len(chunk.Data)), chunk.Size})
	}
	require.Equal(t, [][4]uint64{{10, 0, 100, 100}, {11, 0, 0, 0}, {12, 0, 100, 250}, {12, 100, 100, 250}, {12, 200, 50, 250}}, chunks)

	plan, err := dataset.Explain(t.Context(), "image", client.ReadOptions{Tuning: client.Tuning{MaxGapBytes: new(uint64(0))}})
	require.NoError(t, err)
	require.EqualValues(t, 350, plan.BytesReturned)
}

func TestWarmReportsEveryRow(t *testing.T) {
	dataset := newDataset(t)
	schema := arrow.NewSchema([]arrow.Field{client.BlobField("image")}, nil)
	put(t, dataset, client.FromBatches(fromJSON(t, schema, `[{"image": {"data": "YQ=="}}, {"image": null}]`)))
	var total, done atomic.Int64
	warmed, err := dataset.Warm(t.Context(), client.WarmOptions{
		OnStart: total.Store, OnProgress: func(rows, _ int64) { done.Add(rows) },
	})
	require.NoError(t, err)
	require.Zero(t, warmed.Bytes, "this server has no cache")
	require.Equal(t, []int64{2, 2}, []int64{total.Load(), done.Load()})
	_, err = dataset.Warm(t.Context(), client.WarmOptions{Columns: []string{"absent"}})
	requireReason(t, wire.BadRequest, err)
}

func TestAColumnCalledSizeCanComeWithTheBlobs(t *testing.T) {
	dataset := newDataset(t)
	schema := arrow.NewSchema([]arrow.Field{{Name: "size", Type: arrow.PrimitiveTypes.Int64}, client.BlobField("image")}, nil)
	put(t, dataset, client.FromBatches(fromJSON(t, schema, `[{"size": 99, "image": {"data": "YQ=="}}]`)))
	requirePayloads(t, [][]byte{[]byte("a")}, payloadsOf(t, dataset, "image", client.ReadOptions{Columns: []string{"size"}}))
}

func TestAFailureEndsAReadOrTakesItsRowsPlace(t *testing.T) {
	folder := t.TempDir()
	dataset := connect(t, serve(t, server.Config{AllowExternal: []string{folder}}).FlightAddr(), client.Config{}).Dataset("pets")
	rows := client.FromBatches(blobBatch(t, 0, &client.Blob{URI: folder + "/gone.jpg"}, &client.Blob{Data: []byte("b")}))
	_, err := dataset.Put(t.Context(), rows, client.PutOptions{AllowExternalBlobOutsideBases: true})
	require.NoError(t, err)

	for _, err = range dataset.ReadBlobs(t.Context(), "image", client.ReadOptions{}) {
		requireReason(t, wire.ExternalUnavailable, err)
	}
	require.Error(t, err)
	var reasons []wire.Reason
	for payload, err := range dataset.ReadBlobs(t.Context(), "image", client.ReadOptions{NullOnError: true}) {
		require.NoError(t, err)
		reasons = append(reasons, wire.ReasonOf(payload.Err))
	}
	require.Equal(t, []wire.Reason{wire.ExternalUnavailable, ""}, reasons)
}

func TestLeavingALoopEndsTheRead(t *testing.T) {
	dataset := newDataset(t)
	put(t, dataset, pets(t, 0, noises(50, 50*kib)...))
	tuning := client.Tuning{BatchBytes: 1}
	for payload, err := range dataset.ReadBlobs(t.Context(), "image", client.ReadOptions{Tuning: tuning}) {
		require.NoError(t, err)
		require.Zero(t, payload.Index)
		break
	}
	for batch, err := range dataset.Scan(t.Context(), client.ScanOptions{Blobs: wire.BlobBytes, Tuning: tuning}) {
		require.NoError(t, err)
		require.EqualValues(t, 1, batch.NumRows())
		break
	}
}

func TestAScanFetchesWhatDoesNotFitAMessageInPieces(t *testing.T) {
	folder, outside := t.TempDir(), noise(oversized, 9)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "a.mp4"), outside, 0o600))
	dataset := small(connect(t, serve(t, server.Config{AllowExternal: []string{folder}}).FlightAddr(), client.Config{})).Dataset("pets")
	payloads := [][]byte{noise(10, 0), noise(oversized, 1), nil, {}, outside, noise(20, 2)}
	batch := blobBatch(t, 0, &client.Blob{Data: payloads[0]}, &client.Blob{Data: payloads[1]}, nil, &client.Blob{},
		&client.Blob{URI: folder + "/a.mp4"}, &client.Blob{Data: payloads[5]})
	_, err := dataset.Put(t.Context(), client.FromBatches(batch), client.PutOptions{AllowExternalBlobOutsideBases: true})
	require.NoError(t, err)

	indices := []uint64{5, 1, 1, 2, 3, 4, 0}
	rows, err := dataset.Take(t.Context(), indices, "image", "id")
	require.NoError(t, err)
	require.EqualValues(t, len(indices), rows.NumRows())
	images := rows.Column(0).(*array.LargeBinary)
	for row, index := range indices {
		require.EqualValues(t, index, rows.Column(1).(*array.Int64).Value(row))
		require.Equal(t, payloads[index] == nil, images.IsNull(row))
		require.True(t, bytes.Equal(payloads[index], images.Value(row)), "row %d", row)
	}
	for _, options := range []client.ScanOptions{
		{Blobs: wire.BlobSource}, {Blobs: wire.BlobBytes, NullOnError: true, WithRowID: true}, {Blobs: wire.BlobBytes, Portable: true},
		{Blobs: wire.BlobSource, Portable: true},
	} {
		options.Rows, options.Offset, options.Limit = client.Filter("id <> 2"), 1, 3
		require.Equal(t, []int64{1, 3, 4}, idsOf(t, dataset, options))
	}
}

func TestBlobFileKeepsTheContractsOfIO(t *testing.T) {
	dataset, payloads := newDataset(t), [][]byte{noise(300, 0), nil, {}}
	put(t, dataset, pets(t, 0, payloads...))
	files, err := dataset.TakeBlobs(t.Context(), "image", wire.Selector{})
	require.NoError(t, err)
	require.Nil(t, files[1])

	// The files are pinned to their version.
	_, err = dataset.Put(t.Context(), pets(t, 0, []byte("other")), client.PutOptions{Mode: wire.Overwrite})
	require.NoError(t, err)
	require.NoError(t, iotest.TestReader(files[0], payloads[0]))
	require.NoError(t, iotest.TestReader(files[2], payloads[2]))
	_, err = files[0].Seek(-1, io.SeekStart)
	require.Error(t, err)
	_, err = files[0].Seek(100, io.SeekStart)
	require.NoError(t, err)
	var rest bytes.Buffer
	_, err = io.Copy(&rest, files[0])
	require.NoError(t, err)
	require.Equal(t, payloads[0][100:], rest.Bytes())

	_, err = dataset.TakeBlobs(t.Context(), "imag", client.Indices())
	requireReason(t, wire.BadRequest, err)
}

func TestBlobFileReadsAheadButNotAfterASeek(t *testing.T) {
	address := serve(t, server.Config{}).FlightAddr()
	p := newProxy(t, address)
	dataset, video := connect(t, p.address, client.Config{}).Dataset("pets"), noise(1024*kib, 0)
	put(t, dataset, pets(t, 0, video))
	files, err := dataset.TakeBlobs(t.Context(), "image", client.Filter("id = 0"))
	require.NoError(t, err)

	before := p.received.Load()
	_, err = files[0].Seek(500*kib, io.SeekStart)
	require.NoError(t, err)
	some := make([]byte, 20*kib)
	_, err = io.ReadFull(iotest.OneByteReader(files[0]), some)
	require.NoError(t, err)
	require.True(t, bytes.Equal(video[500*kib:520*kib], some))
	require.Less(t, p.received.Load()-before, int64(70*kib), "one request of 64 KiB")
}

func TestThumbnailURLs(t *testing.T) {
	var original bytes.Buffer
	require.NoError(t, png.Encode(&original, image.NewGray(image.Rect(0, 0, 64, 32))))
	dataset := newDataset(t)
	put(t, dataset, pets(t, 0, original.Bytes()))
	signed, err := dataset.SignedURLs(t.Context(), "image", client.Indices(0), client.SignOptions{Thumbnail: 16})
	require.NoError(t, err)
	urls := []string{signed.URLs[0].URL}
	options := client.ScanOptions{Columns: []string{"image"}, Blobs: wire.BlobURLs, Thumbnail: 16}
	for batch, err := range dataset.Scan(t.Context(), options) {
		require.NoError(t, err)
		urls = append(urls, strings.Clone(batch.Column(0).ValueStr(0)))
	}
	require.Len(t, urls, 2)

	defer http.DefaultClient.CloseIdleConnections()
	for _, url := range urls {
		response, err := http.Get(url)
		require.NoError(t, err)
		scaled, err := png.DecodeConfig(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		require.Equal(t, image.Pt(16, 8), image.Pt(scaled.Width, scaled.Height))
	}
}

func TestBlobFileURLs(t *testing.T) {
	dataset := newDataset(t)
	put(t, dataset, pets(t, 0, []byte("first"), []byte("second")))
	files, err := dataset.TakeBlobs(t.Context(), "image", client.Indices(1))
	require.NoError(t, err)

	signed, err := files[0].SignedURL(t.Context(), client.SignOptions{ContentType: "image/png"})
	require.NoError(t, err)
	defer http.DefaultClient.CloseIdleConnections()
	response, err := http.Get(signed.URL)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, "second", string(body))
	require.Equal(t, "image/png", response.Header.Get("Content-Type"))

	public, err := files[0].PublicURL(t.Context())
	require.NoError(t, err)
	require.Nil(t, public)
	require.Contains(t, files[0].ObjectURL().URL, "memory://")
	require.EqualValues(t, 6, files[0].ObjectURL().Length)
}

func TestCopyKeepsNestedBlobsOfAnySize(t *testing.T) {
	source := small(connect(t, serve(t, server.Config{}).FlightAddr(), client.Config{})).Dataset("clips")
	root := t.TempDir()
	target := small(connect(t, serve(t, server.Config{Root: root}).FlightAddr(), client.Config{})).Dataset("copy")
	video, frame := noise(oversized, 0), noise(100*kib, 1)
	put(t, source, nestedRows(t, video, frame))

	var sent uint64
	result, err := source.CopyTo(t.Context(), target, client.CopyOptions{Progress: func(rows uint64) { sent = rows }})
	require.NoError(t, err)
	require.EqualValues(t, 4, result.Rows)
	require.EqualValues(t, 4, sent)
	requireNested(t, target, video, frame)
	require.Less(t, diskUse(t, filepath.Join(root, "copy.lance", "data")), int64(oversized+120*kib), "the frames still share their bytes")
}
