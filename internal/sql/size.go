package sql

// MemorySize estimates what a filter or a statement holds once it is bound, from its text alone.
func MemorySize(text string) int64 {
	// A value in a list is parsed, and a member of a set. Any other token is parsed, and while few are, also bound.
	const valueBytes, parsedBytes, boundBytes = 24, 64, 512
	var values, others int64
	tokens := lexer{text: text, rest: text}
	for next, err := tokens.next(); err == nil && next.kind != tokenEnd; next, err = tokens.next() {
		if next.kind == tokenNumber || next.kind == tokenString || next.is(",") {
			values++
		} else {
			others++
		}
	}
	return 2*int64(len(text)) + valueBytes*values + parsedBytes*others + boundBytes*min(others, 1<<16)
}
