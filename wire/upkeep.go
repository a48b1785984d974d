package wire

// DeleteRequest is the body of delete.
type DeleteRequest struct {
	At
	Selector
}

// DeleteResult answers delete.
type DeleteResult struct {
	Version uint64 `json:"version"`
	Rows    uint64 `json:"rows"`
}

// CompactRequest is the body of compact.
type CompactRequest struct {
	Dataset      string `json:"dataset"`
	PurgeDeleted bool   `json:"purge_deleted,omitzero"`
}

// CompactResult answers compact.
type CompactResult struct {
	Version          uint64 `json:"version"`
	FragmentsRemoved int    `json:"fragments_removed"`
	FragmentsAdded   int    `json:"fragments_added"`
	RowsPurged       uint64 `json:"rows_purged"`
	// SkippedIndexed counts the fragments left alone because an index covers them.
	SkippedIndexed int `json:"fragments_skipped_indexed"`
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
}

// TagRequest is the body of tag and untag.
type TagRequest struct {
	Dataset string  `json:"dataset"`
	Tag     string  `json:"tag"`
	Version *uint64 `json:"version,omitzero"`
}

// TagResult answers tag and untag.
type TagResult struct {
	Tag     string `json:"tag"`
	Version uint64 `json:"version"`
}

// RestoreRequest is the body of restore.
type RestoreRequest struct {
	Dataset string  `json:"dataset"`
	Version *uint64 `json:"version"`
}

// DropResult answers drop.
type DropResult struct {
	Dropped string `json:"dropped"`
}

// DropColumnsRequest is the body of drop_columns.
type DropColumnsRequest struct {
	Dataset string   `json:"dataset"`
	Columns []string `json:"columns"`
}

// RenameColumnsRequest is the body of rename_columns.
type RenameColumnsRequest struct {
	Dataset string            `json:"dataset"`
	Columns map[string]string `json:"columns"`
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
