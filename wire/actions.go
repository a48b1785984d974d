package wire

import (
	"encoding/json"
	"time"
)

// DatasetRequest is the body of the actions that take a dataset alone.
type DatasetRequest struct {
	Dataset string `json:"dataset"`
}

// VersionResult answers an action that makes or names one version.
type VersionResult struct {
	Version uint64 `json:"version"`
	Replay
}

// CommitRequest is the body of commit.
type CommitRequest struct {
	Dataset string   `json:"dataset"`
	Uploads []string `json:"uploads"`
	// Mode must be that of the uploads' puts.
	Mode        Mode    `json:"mode,omitzero"`
	ReadVersion *uint64 `json:"read_version,omitzero"`
	IfVersion   *uint64 `json:"if_version,omitzero"`
	ExpectRows  *uint64 `json:"expect_rows,omitzero"`
	// DeleteMissing is a filter, for an upsert: rows that pass it, and whose key was not sent, are deleted.
	DeleteMissing *string `json:"delete_missing,omitzero"`
	Named
	Note
}

// CommitResult answers commit.
type CommitResult struct {
	Version  uint64 `json:"version"`
	Rows     uint64 `json:"rows"`
	Replayed bool   `json:"replayed"`
	Counts
}

// AbortRequest is the body of abort.
type AbortRequest struct {
	Dataset string   `json:"dataset"`
	Uploads []string `json:"uploads"`
}

// AbortResult answers abort.
type AbortResult struct {
	Aborted   []string          `json:"aborted"`
	Committed map[string]uint64 `json:"committed"`
}

// UploadsResult answers list_uploads.
type UploadsResult struct {
	Uploads []*PutResult `json:"uploads"`
}

// VersionsRequest is the body of list_versions.
type VersionsRequest struct {
	Dataset string `json:"dataset"`
	// Limit, if set, is how many of the newest to list.
	Limit *uint64 `json:"limit,omitzero"`
}

// VersionInfo is one version of a dataset. What is not known of it is nil.
type VersionInfo struct {
	Version   uint64    `json:"version"`
	Timestamp time.Time `json:"timestamp"`
	Tags      []string  `json:"tags"`
	// Operation is append, overwrite, upsert, merge, update, delete, compact, restore, columns, index or other.
	Operation *string `json:"operation"`
	// Rows is how many the dataset has at this version.
	Rows *uint64 `json:"rows"`
	// Author is the name of the token that made it.
	Author  *string `json:"author"`
	Message *string `json:"message"`
}

// VersionsResult answers list_versions, oldest first.
type VersionsResult struct {
	Versions []VersionInfo `json:"versions"`
	// OlderTags has the version of each tag that a limit leaves out.
	OlderTags map[string]uint64 `json:"older_tags,omitempty"`
}

// ColumnInfo describes one field of a dataset.
type ColumnInfo struct {
	Name     string       `json:"name"`
	Type     string       `json:"type"`
	Nullable bool         `json:"nullable"`
	Blob     bool         `json:"blob"`
	Children []ColumnInfo `json:"children,omitempty"`
	// Feature is the column's Hugging Face feature, if it has one.
	Feature json.RawMessage `json:"feature,omitempty"`
}

// IndexInfo describes one of a dataset's indexes.
type IndexInfo struct {
	Name   string `json:"name"`
	Column string `json:"column"`
	Type   string `json:"type"`
	// UnindexedRows are those in fragments that it does not cover.
	UnindexedRows uint64 `json:"unindexed_rows"`
	// Used is true if this server's reads use it.
	Used bool `json:"used"`
}

// DescribeResult answers describe, whose body is an At.
type DescribeResult struct {
	Dataset            string            `json:"dataset"`
	Version            uint64            `json:"version"`
	Snapshot           string            `json:"snapshot"`
	Timestamp          time.Time         `json:"timestamp"`
	Rows               uint64            `json:"rows"`
	DeletedRows        uint64            `json:"deleted_rows"`
	Fragments          int               `json:"fragments"`
	DataStorageVersion string            `json:"data_storage_version"`
	StableRowIDs       bool              `json:"stable_row_ids"`
	Columns            []ColumnInfo      `json:"columns"`
	BlobColumns        []string          `json:"blob_columns"`
	Bases              map[string]string `json:"bases"`
	Indexes            []string          `json:"indexes"`
	IndexDetails       []IndexInfo       `json:"index_details"`
	PrimaryKey         []string          `json:"primary_key"`
	// FileBases are the places outside the dataset that hold some of its data files, as a shallow clone's source does.
	FileBases []string `json:"file_bases"`
	// NeedsUpkeep is set if upkeep has FragmentsToCompact, or rows to take into an index.
	NeedsUpkeep        bool `json:"needs_upkeep"`
	FragmentsToCompact int  `json:"fragments_to_compact"`
}

// URL locates one blob: bytes [Offset, Offset+Length) of what URL serves.
type URL struct {
	URL    string `json:"url"`
	Offset uint64 `json:"offset"`
	Length uint64 `json:"length"`
	// Whole is true when a plain GET returns exactly the payload.
	Whole     bool       `json:"whole"`
	ExpiresAt *time.Time `json:"expires_at"`
}

// URLsResult answers the URL actions, with one entry per selected row: nil where there is no such URL.
type URLsResult struct {
	Version uint64 `json:"version"`
	URLs    []*URL `json:"urls"`
}

// ServerInfo answers server_info.
type ServerInfo struct {
	Name    string           `json:"name"`
	Version string           `json:"version"`
	Limits  map[string]int64 `json:"limits"`
	// FlightURL is how clients on the server's machine reach the Flight port.
	FlightURL string `json:"flight_url,omitzero"`
	// HTTPURL is how clients reach the HTTP port, if it is on.
	HTTPURL string `json:"http_url,omitzero"`
}

// DatasetsRequest is the body of list_datasets.
type DatasetsRequest struct {
	Prefix     string `json:"prefix,omitzero"`
	IgnoreCase bool   `json:"ignore_case,omitzero"`
}

// DatasetsResult has the names in order.
type DatasetsResult struct {
	Datasets []string `json:"datasets"`
}
