package wire

// The values of ReadRequest.Op.
const (
	OpScan      = "scan"
	OpReadBlobs = "read_blobs"
	OpSQL       = "sql"
	OpDiff      = "diff"
)

// BlobForm is what the blob columns of a scan hold.
type BlobForm string

// The forms of a blob column.
const (
	BlobDescriptors BlobForm = "descriptors"
	BlobBytes       BlobForm = "bytes"
	BlobURLs        BlobForm = "urls"
	BlobSource      BlobForm = "source"
	BlobSHA256      BlobForm = "sha256"
	BlobMD5         BlobForm = "md5"
)

// The values of ReadRequest.OnError.
const (
	OnErrorFail = "fail"
	OnErrorNull = "null"
)

// Metadata keys of results.
const (
	// VersionKey, in a schema's metadata, gives the version that was read.
	VersionKey = "lance_flight.version"
	// SnapshotKey, in a schema's metadata, gives the value for At.Snapshot.
	SnapshotKey = "lance_flight.snapshot"
	// BlobKey, in a field's metadata, is "true" for a blob column in any form.
	BlobKey = "lance_flight.blob"
	// FeatureKey, in a field's metadata, keeps what Hugging Face knows of the column, as JSON.
	FeatureKey = "huggingface:feature"
)

// At names a dataset and one of its versions: by default, the latest.
type At struct {
	Dataset string  `json:"dataset"`
	Version *uint64 `json:"version,omitzero"`
	Tag     *string `json:"tag,omitzero"`
	// Snapshot tells a version from the one of the same number in a dataset that was dropped and made again.
	Snapshot string `json:"snapshot,omitzero"`
}

// Selector chooses rows. At most one field is set; an empty list that is not nil selects nothing.
type Selector struct {
	Indices   []uint64 `json:"indices,omitzero"`
	IDs       []uint64 `json:"ids,omitzero"`
	Addresses []uint64 `json:"addresses,omitzero"`
	Filter    *string  `json:"filter,omitzero"`
}

// Listed returns the numbers that the selector lists, or nil if it lists none.
func (s *Selector) Listed() []uint64 {
	switch {
	case s.Indices != nil:
		return s.Indices
	case s.IDs != nil:
		return s.IDs
	}
	return s.Addresses
}

// Check refuses more than one way of selecting.
func (s *Selector) Check() error {
	given := 0
	for _, set := range [...]bool{s.Indices != nil, s.IDs != nil, s.Addresses != nil, s.Filter != nil} {
		if set {
			given++
		}
	}
	if given > 1 {
		return Errorf(BadRequest, `give at most one of "indices", "ids", "addresses" and "filter"`)
	}
	return nil
}

// Tuning holds a read's own settings for the store requests behind it.
type Tuning struct {
	MaxGapBytes        *uint64 `json:"max_gap_bytes,omitzero"`
	TargetRequestBytes *uint64 `json:"target_request_bytes,omitzero"`
	IOBufferSize       *uint64 `json:"io_buffer_size,omitzero"`
	MaxConcurrency     *uint64 `json:"max_concurrency,omitzero"`
	PreserveOrder      *bool   `json:"preserve_order,omitzero"`
}

// Part marks a ticket as one endpoint of a larger read. GetFlightInfo writes it; clients pass it on as it is.
type Part struct {
	// From and To bound the row addresses that a read without listed rows covers. To is exclusive.
	From uint64  `json:"from,omitzero"`
	To   *uint64 `json:"to,omitzero"`
	// FirstIndex is the request_index of the first row.
	FirstIndex uint64 `json:"first_index,omitzero"`
}

// ReadRequest is the JSON of a ticket.
type ReadRequest struct {
	Op string `json:"op"`
	At
	Selector
	Tuning
	Columns      []string `json:"columns,omitzero"`
	BatchBytes   *uint64  `json:"batch_bytes,omitzero"`
	MaxEndpoints *uint64  `json:"max_endpoints,omitzero"`
	OnError      string   `json:"on_error,omitzero"`
	Portable     bool     `json:"portable,omitzero"`
	Part         *Part    `json:"part,omitzero"`

	// At most one of these chooses among the rows that pass the filter.
	Nearest *Nearest `json:"nearest,omitzero"`
	Sample  *uint64  `json:"sample,omitzero"`
	// Seed makes a sample repeatable.
	Seed *uint64 `json:"seed,omitzero"`

	// These belong to read_blobs.
	Column     string      `json:"column,omitzero"`
	Ranges     [][2]uint64 `json:"ranges,omitzero"`
	ChunkBytes *uint64     `json:"chunk_bytes,omitzero"`

	// These belong to scan.
	Limit            *uint64  `json:"limit,omitzero"`
	Offset           *uint64  `json:"offset,omitzero"`
	WithRowID        bool     `json:"with_row_id,omitzero"`
	WithRowAddress   bool     `json:"with_row_address,omitzero"`
	Blobs            BlobForm `json:"blobs,omitzero"`
	ExpiresInSeconds *uint64  `json:"expires_in_seconds,omitzero"`
	LinkOptions
}

// DiffRequest is the JSON of a ticket that compares two versions: From, and the one that At names.
type DiffRequest struct {
	Op string `json:"op"`
	At
	From *uint64 `json:"from"`
	// On is the primary key by default.
	On Key `json:"on,omitzero"`
}

// WarmResult says how many of the bytes that a ticket reads are now in one replica's disk cache.
type WarmResult struct {
	Bytes int64 `json:"bytes"`
}

// ExplainResult describes the payload reads that a ticket would cause.
type ExplainResult struct {
	Version       uint64 `json:"version"`
	Rows          int64  `json:"rows"`
	Objects       int64  `json:"objects"`
	Requests      int64  `json:"requests"`
	BytesRead     int64  `json:"bytes_read"`
	BytesReturned int64  `json:"bytes_returned"`
	// Indexes are the names of those that the read uses.
	Indexes []string `json:"indexes"`
	// RowsExamined is how many rows had to be looked at to find Rows.
	RowsExamined int64 `json:"rows_examined"`
}

// URLRequest is the body of public_url and object_url.
type URLRequest struct {
	At
	Column string `json:"column"`
	Selector
}

// SignedURLRequest is the body of signed_url.
type SignedURLRequest struct {
	URLRequest
	ExpiresInSeconds *uint64 `json:"expires_in_seconds,omitzero"`
	// Exact is true if nil. False allows a URL that opens the blob's whole object.
	Exact       *bool  `json:"exact,omitzero"`
	ContentType string `json:"content_type,omitzero"`
	LinkOptions
}

// The side of a thumbnail's square, in pixels, is within these.
const (
	MinThumbnail = 16
	MaxThumbnail = 2048
)

// LinkOptions are the keys that ask for links to the server, in signed_url and in a scan of URLs.
type LinkOptions struct {
	// Thumbnail has a link serve its image scaled to fit a square of that many pixels.
	Thumbnail *uint64 `json:"thumbnail,omitzero"`
	// Presign is true if nil. False gives a link even where the store could sign a URL.
	Presign *bool `json:"presign,omitzero"`
}

// Check refuses a thumbnail that is too small or too large.
func (o LinkOptions) Check() error {
	if side := o.Thumbnail; side != nil && (*side < MinThumbnail || *side > MaxThumbnail) {
		return Errorf(BadRequest, `"thumbnail" must be from %d to %d pixels, not %d`, MinThumbnail, MaxThumbnail, *side)
	}
	return nil
}
