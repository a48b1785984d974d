//go:build !amd64

package fastlanes

const hasSIMD = false

var unpackSIMD func(block, packed *row, bits, width int, everyLane uint64)
