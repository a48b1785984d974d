package commit

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

func benchmarkStore(b *testing.B) *blobstore.Store {
	store, err := blobstore.OpenLocal(b.TempDir())
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, store.Close()) })
	return store
}

// appendFragments commits fragments that all name one empty file.
func appendFragments(b *testing.B, l *Log, name string, count int) {
	draft := l.Begin()
	defer draft.End()
	upload := &Upload{Name: name, Mode: wire.Append, Schema: schemaOf("id", "label"), Rows: uint64(count)}
	file := lance.DataFile{Path: fmt.Sprintf("%040d.lance", 0), Fields: []lance.FieldID{0, 1}, Columns: []int32{0, 1}, Major: 2, Minor: 2}
	if upload.Read, _ = l.Latest(b.Context()); upload.Read == nil {
		require.NoError(b, l.store.Put(b.Context(), l.Key("data/"+file.Path), nil))
	} else {
		upload.Schema = upload.Read.Manifest.Schema
	}
	for range count {
		upload.Fragments = append(upload.Fragments, lance.Fragment{Files: []lance.DataFile{file}, PhysicalRows: 1})
	}
	require.NoError(b, failure(l.Publish(b.Context(), draft, upload)))
}

func BenchmarkAppend(b *testing.B) {
	for _, fragments := range []int{1, 1000, 10_000} {
		for _, named := range []bool{false, true} {
			b.Run(fmt.Sprintf("fragments=%d/named=%t", fragments, named), func(b *testing.B) {
				l := NewRegistry(Config{Store: benchmarkStore(b)}).Log("d")
				appendFragments(b, l, "", fragments)
				b.ReportAllocs()
				for name := ""; b.Loop(); {
					if named {
						name = newID()
					}
					appendFragments(b, l, name, 1)
				}
			})
		}
	}
}

func BenchmarkLatest(b *testing.B) {
	for _, versions := range []int{1000, 10_000} {
		store := benchmarkStore(b)
		reader := NewRegistry(Config{Store: store}).Log("d")
		appendFragments(b, reader, "", 1)
		m := reader.lastSeen().Manifest
		commitAnother := func() {
			m = m.Successor()
			require.NoError(b, store.PutHint(b.Context(), reader.Key(lance.Descending.ManifestPath(m.Version)), m.Marshal()))
		}
		for range versions {
			commitAnother()
		}
		for _, disturbed := range []bool{false, true} {
			b.Run(fmt.Sprintf("versions=%d/after-a-commit=%t", versions, disturbed), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if disturbed {
						b.StopTimer()
						commitAnother()
						b.StartTimer()
					}
					require.NoError(b, failure(reader.Latest(b.Context())))
				}
			})
		}
	}
}
