package mutate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/lance"
)

func TestCompactionChoosesItsGroups(t *testing.T) {
	const large = compactedRows / 2
	type runs = []fragmentRun
	type each = []uint64
	for name, c := range map[string]struct {
		rows, deleted, mebibytes each
		indexed                  []uint32
		purge                    bool
		merge                    merging
		want                     runs
		skipped                  int
	}{
		"a lone small fragment": {rows: each{5}},
		"large ones divide":     {rows: each{5, 5, large, 5, large, 5, 5}, want: runs{{0, 2}, {5, 7}}},
		"so do heavy ones":      {rows: each{5, 5, 5, 5}, mebibytes: each{16, 19, 15}, want: runs{{2, 4}}},
		"a limit on rows":       {rows: slices.Repeat(each{large - 1}, 5), want: runs{{0, 2}, {2, 4}}},
		"a limit on bytes":      {rows: each{5, 5, 5, 5, 5}, mebibytes: each{9, 9, 9, 9, 9}, want: runs{{0, 3}, {3, 5}}},
		"a tenth deleted":       {rows: each{2 * large, 2 * large}, deleted: each{1, large / 4}, want: runs{{1, 2}}},
		"deleted rows weigh nothing": {
			rows: each{10, 10}, deleted: each{9, 9}, mebibytes: each{100, 100}, want: runs{{0, 2}},
		},
		"a purge takes any": {rows: each{2 * large, large}, deleted: each{1}, purge: true, want: runs{{0, 1}}},
		"a purge alone": {
			rows: each{5, 5, 5, 5}, deleted: each{0, 1}, purge: true, merge: mergeNone, want: runs{{1, 2}},
		},
		"indexed ones are left": {
			rows: each{5, 5, 5, 5}, deleted: each{4}, indexed: []uint32{0, 1}, want: runs{{2, 4}}, skipped: 2,
		},
		"or purged on their own": {
			rows: each{5, 5, 5}, deleted: each{0, 1}, indexed: []uint32{1}, purge: true, want: runs{{1, 2}},
		},
		"a tier waits":         {rows: each{500, 5, 5, 5}, merge: mergeTiers},
		"until it is full":     {rows: each{500, 5, 5, 5, 5}, merge: mergeTiers, want: runs{{1, 5}}},
		"or is closed":         {rows: each{500, 5, large}, merge: mergeTiers, want: runs{{0, 2}}},
		"or has rows to shed":  {rows: each{500, 10, 5}, deleted: each{0, 5}, merge: mergeTiers, want: runs{{1, 2}}},
		"it takes in the rest": {rows: each{500, 5, 5, 400, 5}, merge: mergeTiers, want: runs{{0, 4}}},
		"it keeps the order": {
			rows: each{5, 5, 5, 5, 5, large}, indexed: []uint32{2}, merge: mergeTiers, want: runs{{3, 5}}, skipped: 1,
		},
	} {
		indexes := []lance.Index{{Fragments: roaring.BitmapOf(c.indexed...)}}
		manifest := &lance.Manifest{Schema: &lance.Schema{}, Indexes: indexes}
		deleted, mebibytes := slices.Concat(c.deleted, make(each, 9)), slices.Concat(c.mebibytes, make(each, 9))
		var loads []load
		for i, rows := range c.rows {
			fragment := lance.Fragment{ID: lance.FragmentID(i), PhysicalRows: rows}
			fragment.Deletion = &lance.DeletionFile{Count: deleted[i]}
			manifest.Fragments = append(manifest.Fragments, fragment)
			loads = append(loads, loadOf(&fragment, mebibytes[i]<<20, c.purge && deleted[i] > 0))
		}
		require.Equal(t, compactionPlan{c.want, c.skipped}, planCompaction(manifest, loads, c.merge), name)
	}
}

func TestTiersKeepATrickleFewAndCheap(t *testing.T) {
	const fileOverhead = 600
	random := rand.New(rand.NewPCG(1, 9))
	for name, bytesOf := range map[string]func(i int) float64{
		"equal":        func(int) float64 { return 1000 },
		"tiny":         func(int) float64 { return 8 },
		"heavy-tailed": func(int) float64 { return math.Exp(7 + 2*random.NormFloat64()) },
		"alternating":  func(i int) float64 { return float64(8 + i%2*20_000) },
		"growing":      func(i int) float64 { return float64(8 + 10*i) },
		"shrinking":    func(i int) float64 { return 30_000 / float64(1+i) },
	} {
		for _, every := range []int{1, 7, 100} {
			var loads []load
			var appended, rewritten uint64
			for n := 1; n <= 6000; n++ {
				loads = append(loads, load{rows: 1, bytes: fileOverhead + uint64(bytesOf(n))})
				appended += loads[len(loads)-1].bytes
				if n%every != 0 {
					continue
				}
				manifest := &lance.Manifest{Schema: &lance.Schema{}, Fragments: make([]lance.Fragment, len(loads))}
				for _, group := range slices.Backward(planCompaction(manifest, loads, mergeTiers).groups) {
					merged := load{bytes: fileOverhead}
					for _, l := range loads[group.start:group.end] {
						merged.rows += l.rows
						merged.bytes += l.bytes - fileOverhead
					}
					rewritten += merged.bytes
					loads = slices.Replace(loads, group.start, group.end, merged)
				}
				require.LessOrEqual(t, len(loads), 40, "%s: fragments after %d appends", name, n)
				require.LessOrEqual(t, float64(rewritten), float64(appended)*math.Log2(float64(n)),
					"%s: bytes rewritten after %d appends", name, n)
			}
		}
	}
}
