package lance

import (
	"cmp"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"

	"github.com/lance-flight/lance-flight/internal/lance/pb"
)

// Index is a manifest's entry for one segment of an index.
type Index struct {
	// UUID names the index's folder under _indices.
	UUID   uuid.UUID
	Name   string
	Fields []FieldID
	// Type is in lower case, as in "btree" or "ivf_pq". It is empty if the entry does not say.
	Type string
	// Fragments are those that the index covers, or nil if it does not say.
	Fragments *roaring.Bitmap

	// rest is every field but the bitmap, as it was read.
	rest []byte
}

// Covers reports whether the index may hold rows of a fragment.
func (x *Index) Covers(id FragmentID) bool {
	return x.Fragments == nil || x.Fragments.Contains(uint32(id))
}

// IsInternal reports whether the entry is a note that Lance keeps for itself, and no index of a user's.
func (x *Index) IsInternal() bool { return strings.HasPrefix(x.Name, "__lance") }

// DefersRemap reports whether Lance has compacted the table, and left the old addresses in its indexes' files.
func (m *Manifest) DefersRemap() bool {
	return slices.ContainsFunc(m.Indexes, func(x Index) bool { return x.Name == "__lance_frag_reuse" })
}

func appendIndexes(b []byte, number pb.Number, indexes []Index) []byte {
	for _, x := range indexes {
		b = pb.AppendMessage(b, number, func(b []byte) []byte {
			if b = append(b, x.rest...); x.Fragments != nil {
				b = pb.AppendBytes(b, 5, MarshalBitmap(x.Fragments))
			}
			return b
		})
	}
	return b
}

func unmarshalIndexes(section []byte) ([]Index, error) {
	var indexes []Index
	r := pb.NewReader(section)
	for r.Next() {
		if r.Number == 1 {
			indexes = append(indexes, Index{})
			r.Check(indexes[len(indexes)-1].unmarshal(r.Bytes()))
		}
	}
	return indexes, r.Err()
}

func (x *Index) unmarshal(message []byte) error {
	r := pb.NewReader(message)
	for r.Next() {
		switch r.Number {
		case 1:
			var id []byte
			r.Scan(&id)
			copy(x.UUID[:], id)
		case 2:
			x.Fields = pb.Repeated(&r, x.Fields)
		case 3:
			x.Name = r.Text()
		case 5:
			if len(r.Bytes()) > 0 {
				var err error
				x.Fragments, err = UnmarshalBitmap(r.Bytes())
				r.Check(err)
			}
			continue
		case 6:
			var url string
			var details []byte
			r.Scan(&url, &details)
			x.Type = indexType(url, details)
		}
		x.rest = append(x.rest, r.Raw()...)
	}
	return r.Err()
}

// quantizers are the choices in a vector index's details, by field number.
var quantizers = map[pb.Number]string{4: "pq", 5: "sq", 6: "rq", 8: "flat"}

// indexType reads an index's details, whose URL is like "/lance.table.BTreeIndexDetails".
func indexType(url string, details []byte) string {
	name := strings.ToLower(strings.TrimSuffix(url[strings.LastIndexByte(url, '.')+1:], "IndexDetails"))
	if name == "labellist" {
		return "label_list"
	}
	var graph, quantizer string
	for r := pb.NewReader(details); name == "vector" && r.Next(); {
		if r.Number == 3 {
			graph = "hnsw_"
		}
		quantizer = cmp.Or(quantizers[r.Number], quantizer)
	}
	if quantizer == "" {
		return name
	}
	return "ivf_" + graph + quantizer
}
