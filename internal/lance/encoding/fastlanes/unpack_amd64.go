package fastlanes

import "golang.org/x/sys/cpu"

var hasSIMD = cpu.X86.HasAVX2 && cpu.X86.HasBMI2

// unpackSIMD is unpackPlain for integers of that many bits. It reads width rows, at least one, and writes bits rows.
//
//go:noescape
func unpackSIMD(block, packed *row, bits, width int, everyLane uint64)
