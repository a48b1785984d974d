package lance

import (
	"bytes"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/wire"
)

func requireBlamesFile(t *testing.T, err error) {
	require.Contains(t, []wire.Reason{wire.Corrupt, wire.Unsupported}, wire.ReasonOf(err), err)
	require.ErrorContains(t, err, "the/file")
}

// FuzzManifest checks that whatever parses can be used, and written again without change.
func FuzzManifest(f *testing.F) {
	manifest := sampleManifest(f)
	f.Add(manifest.Marshal())
	manifest.Fragments, manifest.Indexes, manifest.Transaction = nil, nil, nil
	f.Add(manifest.Marshal())
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := UnmarshalManifest("the/file", file)
		if err != nil {
			requireBlamesFile(t, err)
			return
		}
		_, _, _ = m.CheckReadable(), m.NextFieldID(), m.NextFragmentID()
		for _, field := range m.Schema.Fields {
			require.NotNil(t, field.StoredField().Type)
		}
		for i := range m.Fragments {
			fragment := &m.Fragments[i]
			require.LessOrEqual(t, fragment.LiveRows(), fragment.PhysicalRows)
			_, _ = UnmarshalRowIDs(fragment.RowIDs)
		}
		if _, err := UnmarshalTransaction("the/file", m.Transaction); err != nil {
			requireBlamesFile(t, err)
		}
		again, err := UnmarshalManifest("the/file", m.Marshal())
		require.NoError(t, err)
		require.Equal(t, m.Marshal(), again.Marshal())
	})
}

func FuzzRowIDs(f *testing.F) {
	f.Add(RowIDs{}.Append(5, 9).Marshal())
	f.Add(RowIDs{}.Append(5, 1).Append(7, 2).Append(11, 1).Append(1<<40, 3).Append(2, 1).Marshal())
	f.Add(RowVersions{}.Append(3, 10).Append(4, 1).Marshal())
	f.Fuzz(func(t *testing.T, message []byte) {
		_, _ = UnmarshalRowVersions(message)
		ids, err := UnmarshalRowIDs(message)
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(ids), 8*len(message))
		_, err = UnmarshalRowIDs(ids.Marshal())
		require.NoError(t, err)
	})
}

func FuzzDeletions(f *testing.F) {
	f.Add(true, MarshalBitmap(roaring.BitmapOf(1, 2, 3, 70_000)))
	f.Add(false, arrowDeletions(f))
	f.Add(false, arrowDeletions(f, ipc.WithZstd()))
	f.Fuzz(func(t *testing.T, bitmap bool, file []byte) {
		deleted, err := UnmarshalDeletions("the/file", &DeletionFile{Bitmap: bitmap}, file)
		if err != nil {
			requireBlamesFile(t, err)
			return
		}
		if !deleted.IsEmpty() {
			require.Equal(t, deleted.GetCardinality(), deleted.Rank(deleted.Maximum()))
		}
	})
}

func arrowDeletions(t testing.TB, options ...ipc.Option) []byte {
	schema := arrow.NewSchema([]arrow.Field{{Name: "row_id", Type: arrow.PrimitiveTypes.Uint32}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"row_id":7},{"row_id":2}]`))
	require.NoError(t, err)
	var file bytes.Buffer
	w, err := ipc.NewFileWriter(&file, append(options, ipc.WithSchema(schema))...)
	require.NoError(t, err)
	require.NoError(t, w.Write(batch))
	require.NoError(t, w.Close())
	return file.Bytes()
}
