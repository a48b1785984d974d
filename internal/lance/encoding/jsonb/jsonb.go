// Package jsonb converts between JSON text and the binary form in which Lance stores it.
//
// All integers are big-endian. A document is a container: a header of kind and count, an entry of kind and length for
// each member, and then the members' bytes. An object lists all its keys, sorted, before its values. A scalar on its own
// is wrapped in a container of one.
package jsonb

const (
	scalarContainer = 0x2000_0000
	objectContainer = 0x4000_0000
	arrayContainer  = 0x8000_0000
	containerMask   = 0xe000_0000
)

const (
	nullEntry = iota << 28
	stringEntry
	numberEntry
	falseEntry
	trueEntry
	containerEntry

	lengthMask = 1<<28 - 1
)

// The first byte of a number.
const (
	zeroNumber = iota << 4
	nanNumber
	infinityNumber
	minusInfinityNumber
	signedNumber
	unsignedNumber
	floatNumber
	decimalNumber
)

// maxDepth keeps a document from exhausting the stack, ours or Lance's.
const maxDepth = 1000
