package wire

// Limits on one request. The server_info action lists them.
const (
	// MaxMessageBytes bounds one Flight message in either direction, also after decompression.
	MaxMessageBytes = 272 << 20
	// MaxRequestBytes bounds the JSON of a command, ticket or action.
	MaxRequestBytes = 128 << 20
	// MaxSelectorRows bounds the rows that a selector lists.
	MaxSelectorRows = 4 << 20
	// MaxListEntries bounds the entries of all of a request's lists together, such as the numbers of its vectors.
	MaxListEntries = 16<<20 + 64<<10
	// MaxURLRows bounds the rows of one URL action, whose answer is a single message.
	MaxURLRows = 1 << 18
	// MaxQueryVectors bounds the vectors of one search.
	MaxQueryVectors = 4096
	// MaxNeighbors bounds the rows that a search asks for: k times its vectors.
	MaxNeighbors = 1 << 20
	// MaxFilterBytes bounds the text of a filter or query.
	MaxFilterBytes = 4 << 20
	// MaxFilterDepth bounds how deeply a filter nests.
	MaxFilterDepth = 200
	// MaxFilterTerms bounds the names, values and operators of a filter or query, apart from those in its lists and in
	// its chains of AND or OR.
	MaxFilterTerms = 1 << 18
	// MaxRegexpBytes bounds a filter's regular expressions, which can compile to a thousand times their size.
	MaxRegexpBytes = 16 << 10
	// MaxComputedTextBytes bounds the text that one SQL operation makes at once, so that nesting cannot multiply it.
	MaxComputedTextBytes = 64 << 20
	// MaxGroups bounds the groups of a GROUP BY, and the rows of a SELECT DISTINCT.
	MaxGroups = 2 << 20
	// MaxNesting bounds how deeply a schema's types nest.
	MaxNesting = 32
	// MaxColumns bounds a schema's fields, nested ones included.
	MaxColumns = 16384
	// MaxSchemaBytes bounds a message's Arrow header, and a schema's names and metadata.
	MaxSchemaBytes = 16 << 20
	// MaxEmptyRows bounds the values in a batch that take no bytes, as in a column of null type.
	MaxEmptyRows = 16 << 20
	// MaxConcurrentCalls bounds the calls that one server runs at once, on each of its ports.
	MaxConcurrentCalls = 2048
	// MaxConcurrentPuts bounds how many of those calls are puts.
	MaxConcurrentPuts = 256
	// MaxWaitingRequests bounds the requests of over 256 KiB that wait for memory.
	MaxWaitingRequests = 256
	// MaxNameBytes bounds the name of a dataset or an upload.
	MaxNameBytes = 768
	// MaxKeyColumns bounds the columns of a key.
	MaxKeyColumns = 32
	// MaxNoteBytes bounds the message of a version.
	MaxNoteBytes = 1 << 10
	// MaxUploadsPerCommit bounds the uploads that one commit or abort names.
	MaxUploadsPerCommit = 100_000
)
