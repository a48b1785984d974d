package datafile_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/datafile"
)

// sample is a one-column file that pylance wrote, and what it reads from it. See testdata/generate.py.
type sample struct {
	name     string
	manifest *lance.Manifest
	data     []byte
	expected arrow.Array
}

func onlyBatch(t testing.TB, stream []byte) arrow.RecordBatch {
	reader, err := ipc.NewReader(bytes.NewReader(stream))
	require.NoError(t, err)
	require.True(t, reader.Next(), reader.Err())
	return reader.RecordBatch()
}

func loadSamples(t testing.TB) []sample {
	stream, err := os.ReadFile("testdata/samples.arrow")
	require.NoError(t, err)
	batch := onlyBatch(t, stream)
	samples := make([]sample, batch.NumRows())
	for i := range samples {
		cell := func(column int) []byte { return batch.Column(column).(*array.Binary).Value(i) }
		manifest, err := lance.UnmarshalManifest("manifest", cell(1))
		require.NoError(t, err)
		samples[i] = sample{batch.Column(0).ValueStr(i), manifest, cell(2), onlyBatch(t, cell(3)).Column(0)}
	}
	return samples
}

func sampleNamed(t testing.TB, name string) sample {
	samples := loadSamples(t)
	return samples[slices.IndexFunc(samples, func(s sample) bool { return s.name == name })]
}

// open opens data in place of the sample's own.
func (s *sample) open(t testing.TB, data []byte) (*stored, error) {
	src := &source{data: data, local: len(data)%2 == 0}
	file, err := datafile.Open(t.Context(), src, "data/x.lance", int64(len(data)))
	return &stored{s.manifest.Schema.Fields, s.manifest.Fragments[0].Files[0], src, file}, err
}

func TestLanceFilesReadAsInLance(t *testing.T) {
	for _, sample := range loadSamples(t) {
		t.Run(sample.name, func(t *testing.T) {
			want, total := [][]string{spellAll(sample.expected)}, sample.expected.Len()
			for seed := range 4 {
				file, err := sample.open(t, sample.data)
				require.NoError(t, err)
				for _, rows := range [][]datafile.Rows{newRandom(seed).rows(total), {{End: uint64(total)}}} {
					requireRows(t, want, file.read(t, rows...), rows...)
				}
			}
		})
	}
}

func TestWhatLanceWroteCanBeWrittenAgain(t *testing.T) {
	for _, sample := range loadSamples(t) {
		file := write(t, sample.manifest.Schema.Fields, []arrow.Array{sample.expected})

		got := file.read(t, datafile.Rows{End: uint64(sample.expected.Len())})

		require.Equal(t, spellAll(sample.expected), got[0], sample.name)
	}
}

func TestPackedStructIsReadByFieldID(t *testing.T) {
	for _, sample := range loadSamples(t) {
		if !strings.HasPrefix(sample.name, "packed struct") && !strings.HasPrefix(sample.name, "packed text") {
			continue
		}
		file, err := sample.open(t, sample.data)
		require.NoError(t, err)
		// The first child was dropped, the second renamed, and a third added.
		field := file.fields[0].Clone()
		field.Children[1].Name = "renamed"
		field.Children = []*lance.Field{field.Children[1], {ID: 9, Name: "a", LogicalType: "string", Nullable: true}}

		got := read(t, []datafile.Part{file.part()}, []*lance.Field{field}, datafile.Rows{Start: 2, End: 3})

		second := spellAll(sample.expected.(*array.Struct).Field(1))[2]
		require.Equal(t, [][]string{{"{" + second + "{~}"}}, got, sample.name)
	}
}
