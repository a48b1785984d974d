package datafile_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/lance/datafile"
	"github.com/lance-flight/lance-flight/wire"
)

func requireBlamesFile(t testing.TB, err error) {
	require.Contains(t, []wire.Reason{wire.Corrupt, wire.Unsupported, wire.TooLarge}, wire.ReasonOf(err), err)
	require.ErrorContains(t, err, "data/x.lance: ")
}

// readDamaged reads data in place of the sample's own. It returns the first error, having checked that whatever came
// back is valid Arrow or an error that blames the file.
func (s *sample) readDamaged(t testing.TB, data []byte) (first error) {
	file, err := s.open(t, data)
	if err != nil {
		requireBlamesFile(t, err)
		return err
	}
	total := uint64(s.expected.Len())
	parts := []datafile.Part{file.part()}
	require.Positive(t, datafile.BytesPerRow(parts, file.fields, datafile.Rows{End: total}))
	for _, rows := range [][]datafile.Rows{{{End: 1}, {Start: total/2 + 1, End: total}}, {{End: total}}} {
		mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
		columns, err := datafile.Read(t.Context(), mem, parts, file.fields, rows)
		if err == nil {
			require.NoError(t, array.ValidateFull(columns[0]))
			require.NotEmpty(t, spellAll(columns[0]))
			columns[0].Release()
		} else if requireBlamesFile(t, err); first == nil {
			first = err
		}
		mem.AssertSize(t, 0)
	}
	return first
}

func TestDamagedFilesGiveAnErrorOrValidArrow(t *testing.T) {
	for _, sample := range loadSamples(t) {
		t.Run(sample.name, func(t *testing.T) {
			for seed := range seeds(40) {
				r, data := newRandom(seed), slices.Clone(sample.data)
				for range 1 + r.IntN(3) {
					// Headers are at the start and metadata at the end.
					near := r.IntN(min(len(data), 250))
					at := pick(r, r.IntN(len(data)), near, len(data)-1-near)
					data[at] = pick(r, 0, 1, 0xff, data[at]+1, data[at]-1, byte(r.Uint32()))
				}
				_ = sample.readDamaged(t, data)
			}
		})
	}
}

func TestTruncatedFileNamesTheFooter(t *testing.T) {
	sample := sampleNamed(t, "flat 2.2")
	for size := range len(sample.data) {
		_, err := sample.open(t, sample.data[:size])

		require.ErrorContains(t, err, fmt.Sprintf("CORRUPT: data/x.lance: footer at %d: truncated", max(size-40, 0)))
	}
}

func TestDamagedPageNamesItsOffset(t *testing.T) {
	sample := sampleNamed(t, "text 2.2")
	data := bytes.Replace(sample.data, []byte("é0"), []byte("\xff\xff0"), 1)
	require.EqualError(t, sample.readDamaged(t, data), `CORRUPT: data/x.lance: a string is not UTF-8, in column "c"`)

	data = slices.Clone(sample.data)
	binary.LittleEndian.PutUint32(data, 1<<30)
	require.EqualError(t, sample.readDamaged(t, data), "CORRUPT: data/x.lance: page at 0: its chunk table does not fit its size or its rows")
}

func TestUnknownFormatsAndCodecsAreRefusedByName(t *testing.T) {
	sample := sampleNamed(t, "flat 2.2")
	withVersion := func(major, minor byte) []byte {
		return slices.Concat(sample.data[:len(sample.data)-8], []byte{major, 0, minor, 0}, []byte("LANC"))
	}
	replaced := func(old, with string) []byte {
		require.Contains(t, string(sample.data), old)
		return bytes.Replace(sample.data, []byte(old), []byte(with), 1)
	}
	const flatDoubles = "\x1a\x04\x0a\x02\x08\x40"
	for want, data := range map[string][]byte{
		"format 0.1":                      withVersion(0, 2),
		"format 2.3":                      withVersion(2, 3),
		"format 3.0":                      withVersion(3, 0),
		"codec 15 (delta)":                replaced(flatDoubles, "\x1a\x04\x7a\x02\x08\x40"),
		`"/lance.encodings99.PageLayout"`: replaced("encodings21", "encodings99"),
	} {
		err := sample.readDamaged(t, data)

		require.Equal(t, wire.Unsupported, wire.ReasonOf(err), want)
		require.ErrorContains(t, err, want)
	}
}

// FuzzFooter tries the footer, the tables and the descriptions of pages.
func FuzzFooter(f *testing.F) {
	for _, sample := range loadSamples(f) {
		if len(sample.data) < 4096 {
			f.Add(sample.data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := datafile.Open(t.Context(), &source{data: data, local: len(data)%2 == 0}, "data/x.lance", int64(len(data)))
		if err != nil {
			requireBlamesFile(t, err)
			return
		}
		require.Less(t, file.MemorySize(), int64(1024+200*len(data)))
	})
}

// FuzzPages overwrites two places of a sample, which keeps its offsets meaningful, and reads it.
func FuzzPages(f *testing.F) {
	samples := loadSamples(f)
	for i, sample := range samples {
		f.Add(uint8(i), uint16(0), sample.data[:8], uint16(100), sample.data[len(sample.data)-100:][:8])
	}
	f.Fuzz(func(t *testing.T, which uint8, fromStart uint16, first []byte, fromEnd uint16, second []byte) {
		sample := &samples[int(which)%len(samples)]
		data := slices.Clone(sample.data)
		copy(data[int(fromStart)%len(data):], first)
		copy(data[len(data)-int(fromEnd)%len(data):], second)
		_ = sample.readDamaged(t, data)
	})
}
