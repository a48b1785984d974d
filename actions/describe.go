package actions

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/mutate"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/internal/upkeep"
	"github.com/lance-flight/lance-flight/wire"
)

// Describe gives a version's rows, fragments and columns.
func (s *Service) Describe(ctx context.Context, c auth.Caller, at wire.At) (*wire.DescribeResult, error) {
	table, err := s.Table(ctx, c, at)
	if err != nil {
		return nil, err
	}
	manifest := table.Manifest
	result := &wire.DescribeResult{
		Dataset: table.Name, Version: manifest.Version, Snapshot: table.ID, Timestamp: manifest.Timestamp,
		Rows: table.Rows(), Fragments: len(manifest.Fragments), DataStorageVersion: manifest.StorageVersion(),
		StableRowIDs: manifest.ReaderFlags.Has(lance.FlagStableRowIDs), Columns: describeFields(manifest.Schema.Fields),
		BlobColumns: manifest.Schema.Paths((*lance.Field).IsBlob), Bases: map[string]string{}, Indexes: []string{},
		FileBases: []string{}, PrimaryKey: append([]string{}, manifest.Schema.PrimaryKey()...),
		IndexDetails: describeIndexes(table),
	}
	backlog := upkeep.BacklogOf(table)
	result.NeedsUpkeep = backlog != mutate.Backlog{}
	result.FragmentsToCompact = backlog.Fragments
	holdsFiles := map[lance.BaseID]bool{}
	for i := range manifest.Fragments {
		result.DeletedRows += manifest.Fragments[i].DeletedRows()
		for _, file := range manifest.Fragments[i].Files {
			if file.Base != nil {
				holdsFiles[*file.Base] = true
			}
		}
	}
	for _, base := range manifest.Bases {
		if holdsFiles[base.ID] {
			result.FileBases = append(result.FileBases, auth.Redact(base.Path))
		}
		if !base.IsDatasetRoot && base.Name != "" {
			result.Bases[base.Name] = auth.Redact(base.Path)
		}
	}
	for _, index := range result.IndexDetails {
		result.Indexes = append(result.Indexes, index.Name)
	}
	return result, nil
}

// describeIndexes gives one entry for each index, which Lance may keep as several segments of one name.
func describeIndexes(table *scan.Table) []wire.IndexInfo {
	manifest := table.Manifest
	indexes := []wire.IndexInfo{}
	for _, first := range manifest.Indexes {
		listed := func(index wire.IndexInfo) bool { return index.Name == first.Name }
		if first.IsInternal() || slices.ContainsFunc(indexes, listed) {
			continue
		}
		indexed := func(field *lance.Field) bool { return slices.Contains(first.Fields, field.ID) }
		column := strings.Join(manifest.Schema.Paths(indexed), ", ")
		index := wire.IndexInfo{Name: first.Name, Column: column, Type: cmp.Or(first.Type, "unknown")}
		index.Used = table.UsesIndex(first.Name)
		for _, fragment := range manifest.Fragments {
			covers := func(segment lance.Index) bool { return segment.Name == first.Name && segment.Covers(fragment.ID) }
			if !slices.ContainsFunc(manifest.Indexes, covers) {
				index.UnindexedRows += fragment.LiveRows()
			}
		}
		indexes = append(indexes, index)
	}
	return indexes
}

func describeFields(fields []*lance.Field) []wire.ColumnInfo {
	columns := make([]wire.ColumnInfo, len(fields))
	for i, field := range fields {
		columns[i] = wire.ColumnInfo{Name: field.Name, Type: typeName(field), Nullable: field.Nullable, Blob: field.IsBlob()}
		if !field.IsBlob() {
			columns[i].Children = describeFields(field.Children)
		}
		if feature := []byte(field.Metadata[wire.FeatureKey]); json.Valid(feature) {
			columns[i].Feature = feature
		}
	}
	return columns
}

// typeName leaves the inside of a nested type to its children.
func typeName(field *lance.Field) string {
	stored := field.StoredType()
	switch list, isVector := stored.(*arrow.FixedSizeListType); {
	case field.IsBlob():
		return "blob"
	case field.IsJSON() || field.CheckType() != nil:
		return field.LogicalType
	case field.Shape() != lance.Leaf:
		return stored.Name()
	case isVector:
		return fmt.Sprintf("%s[%d]", list.Elem(), list.Len())
	}
	return stored.String()
}

// ListVersions says what each version did, oldest first.
func (s *Service) ListVersions(
	ctx context.Context, c auth.Caller, r wire.VersionsRequest,
) (*wire.VersionsResult, error) {
	d, err := s.catalog.Open(c, r.Dataset, auth.Read)
	if err != nil {
		return nil, err
	}
	limit := *cmp.Or(r.Limit, new(uint64(math.MaxUint64)))
	versions, err := d.Log.History.Versions(ctx, limit)
	result := &wire.VersionsResult{Versions: versions, OlderTags: map[string]uint64{}}
	if err != nil || uint64(len(versions)) < limit {
		return result, err
	}
	tags, err := d.Log.History.Tags(ctx)
	for version, names := range tags {
		if len(versions) == 0 || version < versions[0].Version {
			for _, name := range names {
				result.OlderTags[name] = version
			}
		}
	}
	return result, err
}

// ServerInfo gives the server's version and limits.
func (s *Service) ServerInfo() *wire.ServerInfo {
	info := &wire.ServerInfo{Name: "lance-flight", Version: Version(), Limits: map[string]int64{
		"max_message_bytes": wire.MaxMessageBytes, "max_request_bytes": wire.MaxRequestBytes,
		"max_selector_rows": wire.MaxSelectorRows, "max_filter_bytes": wire.MaxFilterBytes,
		"max_filter_depth": wire.MaxFilterDepth, "max_nesting": wire.MaxNesting, "max_columns": wire.MaxColumns,
		"max_schema_bytes": wire.MaxSchemaBytes, "max_empty_rows": wire.MaxEmptyRows,
		"max_concurrent_calls": wire.MaxConcurrentCalls, "max_concurrent_puts": wire.MaxConcurrentPuts,
		"max_name_bytes": wire.MaxNameBytes, "max_uploads_per_commit": wire.MaxUploadsPerCommit,
		"max_query_vectors": wire.MaxQueryVectors, "max_neighbors": wire.MaxNeighbors,
		"max_url_rows": wire.MaxURLRows, "max_regexp_bytes": wire.MaxRegexpBytes, "max_groups": wire.MaxGroups,
		"max_computed_text_bytes": wire.MaxComputedTextBytes, "max_list_entries": wire.MaxListEntries,
		"max_filter_terms": wire.MaxFilterTerms, "max_waiting_requests": wire.MaxWaitingRequests,
	}}
	maps.Copy(info.Limits, s.limits)
	info.FlightURL = s.flightURL
	if s.minter != nil {
		info.HTTPURL = s.minter.PublicURL()
	}
	return info
}

// Version is the version of the module that this program was built from.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
