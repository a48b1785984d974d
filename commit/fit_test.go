package commit

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// columnsOfLast maps the names of the fields that the last fragment holds to its file's columns.
func columnsOfLast(m *lance.Manifest) map[string]int {
	columns := map[string]int{}
	for _, field := range m.Schema.Fields {
		if column, ok := m.Fragments[len(m.Fragments)-1].Files[0].Column(field.ID); ok {
			columns[field.Name] = column
		}
	}
	return columns
}

func TestRacingFirstPutsAreMatchedByName(t *testing.T) {
	r := inMemory(t).replica()
	r.stage("first", 1, "a", "b:string")
	r.stage("reordered", 1, "b:string", "a")
	r.stage("fewer", 1, "b:string")
	r.stage("more", 1, "a", "c")
	r.stage("mistyped", 1, "a:string")
	must(r.tryCommit("first", "reordered"))(t)
	require.Equal(t, map[string]int{"b": 0, "a": 1, "id": 2}, columnsOfLast(r.latest().Manifest))
	must(r.tryCommit("fewer"))(t)
	require.Equal(t, map[string]int{"b": 0, "id": 1}, columnsOfLast(r.latest().Manifest))
	requireReason(t, wire.SchemaMismatch, failure(r.tryCommit("more")))
	requireReason(t, wire.SchemaMismatch, failure(r.tryCommit("mistyped")))
}

func TestAnAppendFollowsColumnChanges(t *testing.T) {
	edit := func(edit func(*lance.Schema)) func(*lance.Manifest) *Change {
		return func(m *lance.Manifest) *Change {
			schema := m.Schema.Clone()
			edit(schema)
			return &Change{Schema: schema}
		}
	}
	add := func(name string, id lance.FieldID, nullable bool) func(*lance.Manifest) *Change {
		return edit(func(s *lance.Schema) {
			s.Fields = append(s.Fields, &lance.Field{ID: id, Name: name, LogicalType: "int64", Nullable: nullable})
		})
	}
	drop := edit(func(s *lance.Schema) { s.Fields = s.Fields[1:] })
	type changes = []func(*lance.Manifest) *Change
	for name, c := range map[string]struct {
		changes changes
		want    map[string]int
	}{
		"added":         {changes{add("new", 5, true)}, map[string]int{"a": 0, "id": 1}},
		"dropped":       {changes{drop}, map[string]int{"id": 1}},
		"renamed":       {changes{edit(func(s *lance.Schema) { s.Fields[0].Name = "z" })}, map[string]int{"z": 0, "id": 1}},
		"its id reused": {changes{drop, add("new", 0, true)}, map[string]int{"id": 1}},
		"cast":          {changes{drop, add("a", 5, true)}, nil},
		"one required":  {changes{add("new", 5, false)}, nil},
		"made required": {changes{edit(func(s *lance.Schema) { s.Fields[0].Nullable = false })}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := inMemory(t)
			r := w.replica()
			r.append(1, "a")
			r.stage("late", 1)
			for _, change := range c.changes {
				r.change(change)
			}
			_, err := w.replica().tryCommit("late")
			if c.want == nil {
				requireReason(t, wire.CommitConflict, err)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, columnsOfLast(r.latest().Manifest))
		})
	}
}

func TestRacingPutsAgreeOnBases(t *testing.T) {
	l := inMemory(t).replica()
	ours := must(BaseFor(nil, "raw", "/data/raw"))(t)
	require.Equal(t, ours.ID, must(BaseFor(nil, "same", "file:///data/raw/"))(t).ID)
	theirs := []lance.BasePath{{ID: 1, Name: "raw", Path: "file:///data/raw"}}
	require.Equal(t, theirs[0], must(BaseFor(theirs, "same", "/data/raw/"))(t))
	requireReason(t, wire.BadRequest, failure(BaseFor(theirs, "raw", "/elsewhere")))

	require.Equal(t, append(theirs, lance.BasePath{ID: ours.ID, Path: ours.Path}), must(l.withBases(theirs, []lance.BasePath{ours}))(t))
	for _, clash := range []lance.BasePath{{ID: 1, Name: "x", Path: "/elsewhere"}, {ID: 2, Name: "raw", Path: "/elsewhere"}} {
		requireReason(t, wire.CommitConflict, failure(l.withBases(theirs, []lance.BasePath{clash})))
	}
}
