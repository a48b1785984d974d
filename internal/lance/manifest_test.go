package lance

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/lance/pb"
	"github.com/lance-flight/lance-flight/wire"
)

func sampleSchema(t testing.TB) *Schema {
	t.Helper()
	point := arrow.StructOf(arrow.Field{Name: "x.y", Type: arrow.PrimitiveTypes.Int8}, arrow.Field{Name: "z", Type: arrow.BinaryTypes.String})
	schema := &Schema{Metadata: map[string]string{"k": "v"}}
	for _, source := range []arrow.Field{
		{Name: "point", Type: point},
		{Name: "track", Type: arrow.LargeListOf(point), Nullable: true},
		{Name: "tags", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Uint64)},
		{Name: "times", Type: arrow.FixedSizeListOf(3, &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "+01:00"})},
		{Name: "pairs", Type: arrow.FixedSizeListOf(2, point)},
		{Name: "price", Type: &arrow.Decimal256Type{Precision: 40, Scale: -2}},
		{Name: "word", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}},
	} {
		field, err := FieldFromArrow(source)
		require.NoError(t, err)
		require.True(t, arrow.TypeEqual(source.Type, field.StoredType()), "%s is stored as %s", source.Type, field.StoredType())
		schema.Fields = append(schema.Fields, field)
	}
	schema.Fields = append(schema.Fields, NewBlobField("image", true, nil))
	schema.AssignIDs(0)
	return schema
}

func sampleManifest(t testing.TB) *Manifest {
	fragment := Fragment{
		ID: 3, PhysicalRows: 9, RowIDs: RowIDs{}.Append(5, 9).Marshal(),
		Files:    []DataFile{{Path: "a.lance", Fields: []FieldID{DeadField, 40}, Columns: []int32{0, 1}, Major: 2, Minor: 2, Base: new(BaseID)}},
		Deletion: &DeletionFile{Bitmap: true, ID: 1 << 63, Count: 2},
		unknown:  pb.AppendText(nil, 90, "from a later release"),
	}
	transaction := &Transaction{UUID: "u", Operation: OpAppend, Fragments: []Fragment{fragment}}
	return &Manifest{
		Version: 7, Timestamp: time.Unix(1700000000, 5).UTC(), Schema: sampleSchema(t), Fragments: []Fragment{fragment},
		Indexes:       []Index{{Name: "idx", Fragments: roaring.BitmapOf(3), rest: pb.AppendText(nil, 3, "idx")}},
		Bases:         []BasePath{{Path: "/data", IsDatasetRoot: true}},
		MaxFragmentID: new(FragmentID), DataFormat: "2.2", Config: map[string]string{"a": ""}, Transaction: transaction.Marshal(),
		unknown: pb.AppendText(nil, 20, "branch"),
	}
}

func TestAManifestKeepsZeroValuesAndUnknownFields(t *testing.T) {
	want := sampleManifest(t)
	got, err := UnmarshalManifest("m", want.Marshal())
	require.NoError(t, err)
	require.Equal(t, want.Marshal(), got.Marshal())
	require.Equal(t, want.Fragments, got.Fragments)
	require.Equal(t, want.MaxFragmentID, got.MaxFragmentID)
	require.Equal(t, want.unknown, got.Successor().unknown)
	require.True(t, got.Indexes[0].Covers(3))
	require.EqualValues(t, 4, got.NextFragmentID())
	require.EqualValues(t, 41, got.NextFieldID(), "a dropped column's id is still in a file")

	transaction, err := UnmarshalTransaction("t", got.Transaction)
	require.NoError(t, err)
	require.Equal(t, want.Fragments, transaction.Fragments)
}

func TestATruncatedManifestIsCorrupt(t *testing.T) {
	file := sampleManifest(t).Marshal()
	for size := range file {
		_, err := UnmarshalManifest("_versions/1.manifest", file[:size])
		require.Equal(t, wire.Corrupt, wire.ReasonOf(err))
		require.ErrorContains(t, err, "_versions/1.manifest")
	}
}

func TestUnknownFlagsAndFormatsAreRefusedByName(t *testing.T) {
	m := sampleManifest(t)
	m.WriterFlags = 1 << 40
	require.NoError(t, m.CheckReadable())
	require.ErrorContains(t, m.CheckWritable(), "UNSUPPORTED: the table needs Lance writer feature flag 1099511627776")
	m.DataFormat = "2.3"
	require.ErrorContains(t, m.CheckReadable(), "format 2.3")
}

func TestResolveFollowsDotsAndBackticks(t *testing.T) {
	schema := sampleSchema(t)
	for _, name := range []string{"point.x.y", "point.`x.y`", "`point`.`x.y`"} {
		path, err := schema.Resolve(name)
		require.NoError(t, err)
		require.Equal(t, []string{"point", "x.y"}, Names(path))
	}
	_, err := schema.Resolve("image.data")
	require.ErrorContains(t, err, `did you mean "image"?`)
}

func TestNames(t *testing.T) {
	require.Equal(t, "_versions/18446744073709551614.manifest", Descending.ManifestPath(1))
	require.Equal(t, "data/a.b/01100000000000000000000000000000.blob", SidecarPath("data/a.b.lance", 6))
	for name, want := range map[string]uint64{"18446744073709551613.manifest": 2, "12.manifest": 12, "d12.manifest": 0, "12.manifest#1": 0} {
		version, _, ok := ParseManifestName(name)
		require.Equal(t, want != 0, ok, name)
		require.True(t, !ok || version == want, name)
	}
}

func TestRowIDsAndVersionsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var ids RowIDs
		var versions RowVersions
		var wantIDs, wantVersions []uint64
		next := random.Uint64N(1 << 40)
		for range random.IntN(40) {
			count, version := 1+random.Uint32N(30), 1+random.Uint64N(3)
			next = []uint64{next, next + random.Uint64N(50), random.Uint64N(1 << 40)}[random.IntN(3)]
			ids, versions = ids.Append(next, count), versions.Append(version, uint64(count))
			for range count {
				wantIDs, wantVersions, next = append(wantIDs, next), append(wantVersions, version), next+1
			}
		}
		ids, err := UnmarshalRowIDs(ids.Marshal())
		require.NoError(t, err)
		versions, err = UnmarshalRowVersions(versions.Marshal())
		require.NoError(t, err)
		require.EqualValues(t, len(wantIDs), ids.Len())
		for offset := range wantIDs {
			require.Equal(t, [2]uint64{wantIDs[offset], wantVersions[offset]}, [2]uint64{ids.At(uint32(offset)), versions.At(uint32(offset))})
		}
	}
}
