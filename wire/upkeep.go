package wire

// Named is part of the body of each action that must not take effect twice.
type Named struct {
	// Request is a name of the client's choosing. Sent again under it, the action changes nothing.
	Request string `json:"request,omitzero"`
}

// Check refuses a name that is too long to be one.
func (n Named) Check() error {
	if len(n.Request) > MaxNameBytes {
		return Errorf(BadRequest, `"request" is longer than %d bytes`, MaxNameBytes)
	}
	return nil
}

// Note is part of each request that makes a version.
type Note struct {
	// Message is kept with the version, for list_versions.
	Message string `json:"message,omitzero"`
}

// CheckMessage refuses one that is too long.
func (n Note) CheckMessage() error {
	if len(n.Message) > MaxNoteBytes {
		return Errorf(BadRequest, `"message" has %d bytes; the limit is %d`, len(n.Message), MaxNoteBytes)
	}
	return nil
}

// Replay is part of the result of each action that is Named.
type Replay struct {
	// Replayed is true if the result is that of an earlier call under the same name.
	Replayed bool `json:"replayed,omitzero"`
}

// DeleteRequest is the body of delete.
type DeleteRequest struct {
	At
	Selector
	Named
	Note
}

// DeleteResult answers delete.
type DeleteResult struct {
	Version uint64 `json:"version"`
	Rows    uint64 `json:"rows"`
	Replay
}

// UpdateRequest is the body of update.
type UpdateRequest struct {
	Dataset string `json:"dataset"`
	// Set gives an SQL expression for each column to set or add.
	Set map[string]string `json:"set"`
	// Filter is nil for every row.
	Filter *string `json:"filter,omitzero"`
	Named
	Note
}

// UpdateResult answers update.
type UpdateResult struct {
	Version uint64 `json:"version"`
	Rows    uint64 `json:"rows"`
	Replay
}

// CompactRequest is the body of compact.
type CompactRequest struct {
	Dataset      string `json:"dataset"`
	PurgeDeleted bool   `json:"purge_deleted,omitzero"`
	// PurgeOnly is PurgeDeleted that leaves every other fragment as it is, however small.
	PurgeOnly bool `json:"purge_only,omitzero"`
	Named
	Note
}

// CompactResult answers compact.
type CompactResult struct {
	Version          uint64 `json:"version"`
	FragmentsRemoved int    `json:"fragments_removed"`
	FragmentsAdded   int    `json:"fragments_added"`
	RowsPurged       uint64 `json:"rows_purged"`
	// SkippedIndexed counts the fragments left alone because an index covers them.
	SkippedIndexed int `json:"fragments_skipped_indexed"`
	Replay
}

// CleanupRequest is the body of cleanup.
type CleanupRequest struct {
	Dataset          string  `json:"dataset"`
	OlderThanSeconds *uint64 `json:"older_than_seconds,omitzero"`
	KeepVersions     *uint64 `json:"keep_versions,omitzero"`
	DryRun           bool    `json:"dry_run,omitzero"`
}

// CleanupResult says what cleanup freed or, in a dry run, would free.
type CleanupResult struct {
	DryRun          bool     `json:"dry_run"`
	VersionsRemoved []uint64 `json:"versions_removed"`
	FilesRemoved    int      `json:"files_removed"`
	BytesRemoved    uint64   `json:"bytes_removed"`
	UploadsExpired  int      `json:"uploads_expired"`
	// StoreKeeps is empty if what is deleted from the store is gone.
	StoreKeeps []Retention `json:"store_keeps,omitempty"`
	Left       Leftovers   `json:"left,omitzero"`
}

// MaxLeftoverFiles is how many files Leftovers lists.
const MaxLeftoverFiles = 100

// Leftovers hold values that cleanup has to leave, beside the kept versions and the staged uploads.
type Leftovers struct {
	// Branches are Lance's, and its detached versions.
	Branches []string `json:"branches,omitempty"`
	// Blobs are the names of put_blob uploads.
	Blobs []string `json:"blob_uploads,omitempty"`
	// Files are in no version, but their writer may yet commit them.
	Files []string `json:"uncommitted_files,omitempty"`
}

// TagRequest is the body of tag and untag.
type TagRequest struct {
	Dataset string  `json:"dataset"`
	Tag     string  `json:"tag"`
	Version *uint64 `json:"version,omitzero"`
	Named
}

// TagResult answers tag and untag.
type TagResult struct {
	Tag     string `json:"tag"`
	Version uint64 `json:"version"`
	Replay
}

// RestoreRequest is the body of restore.
type RestoreRequest struct {
	Dataset string  `json:"dataset"`
	Version *uint64 `json:"version"`
	Named
	Note
}

// DropRequest is the body of drop.
type DropRequest struct {
	Dataset string `json:"dataset"`
	Named
}

// DropResult answers drop.
type DropResult struct {
	Dropped string `json:"dropped"`
	Replay
}

// DropColumnsRequest is the body of drop_columns.
type DropColumnsRequest struct {
	Dataset string   `json:"dataset"`
	Columns []string `json:"columns"`
	Named
	Note
}

// RenameColumnsRequest is the body of rename_columns.
type RenameColumnsRequest struct {
	Dataset string            `json:"dataset"`
	Columns map[string]string `json:"columns"`
	Named
	Note
}

// VerifyRequest is the body of verify.
type VerifyRequest struct {
	At
	Deep bool `json:"deep,omitzero"`
}

// VerifyResult answers verify.
type VerifyResult struct {
	OK       bool     `json:"ok"`
	Version  uint64   `json:"version"`
	Problems []string `json:"problems"`
	// Checksummed counts the objects whose every byte a deep run compared with a recorded checksum.
	Checksummed int `json:"objects_checksummed"`
}
