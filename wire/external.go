package wire

// MaxHashedObjects is how many URIs one hash_external takes.
const MaxHashedObjects = 1000

// ListExternalRequest is the body of list_external.
type ListExternalRequest struct {
	Dataset string `json:"dataset"`
	// Prefix is the URI of a folder in a bucket.
	Prefix string `json:"prefix"`
	// Cursor is that of the page before.
	Cursor string `json:"cursor,omitzero"`
}

// ListExternalResult answers list_external. Any page may be empty, and the last has no Cursor.
type ListExternalResult struct {
	Objects []ExternalObject `json:"objects"`
	Cursor  string           `json:"cursor,omitzero"`
}

// ExternalObject is an entry of list_external.
type ExternalObject struct {
	// Name is literal, and starts after the prefix.
	Name string `json:"name"`
	// URI is empty if no URI can name the object, and then so is ContentType.
	URI         string `json:"uri,omitzero"`
	Size        int64  `json:"size"`
	ContentType string `json:"content_type,omitzero"`
}

// HashExternalRequest is the body of hash_external.
type HashExternalRequest struct {
	Dataset string   `json:"dataset"`
	URIs    []string `json:"uris"`
}

// HashExternalResult answers hash_external.
type HashExternalResult struct {
	// SHA256 holds a hash in hexadecimal for each URI.
	SHA256 []string `json:"sha256"`
}
