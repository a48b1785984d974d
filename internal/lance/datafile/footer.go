package datafile

import (
	"encoding/binary"
	"errors"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	magic      = "LANC"
	footerSize = 40
	// tableEntrySize is that of an offset and a size.
	tableEntrySize = 16
	// bufferAlignment is where Lance needs page buffers and global buffers to start.
	bufferAlignment = 64
)

var (
	errTruncated   = errors.New("truncated")
	errOutOfBounds = errors.New("points outside the file")
)

type footer struct {
	metadata, columnTable, globalTable uint64
	globals, columns                   uint32
	major, minor                       uint16
}

// hasLevels is false for format 2.0.
func (f *footer) hasLevels() bool { return f.major == 2 && f.minor > 0 }

// parseFooter reads the end of a file of that size.
func parseFooter(tail []byte, size int64) (footer, error) {
	if len(tail) < 8 {
		return footer{}, errTruncated
	}
	version := tail[len(tail)-8:]
	if string(version[4:]) != magic {
		return footer{}, errors.New("truncated, or not a Lance file")
	}
	f := footer{major: binary.LittleEndian.Uint16(version), minor: binary.LittleEndian.Uint16(version[2:])}
	switch {
	case f.major == 0 && f.minor < 3:
		return f, wire.Errorf(wire.Unsupported, "Lance file format 0.1 is not supported")
	case f.major == 0 && f.minor == 3, f.major == 2 && f.minor <= 2:
	default:
		return f, wire.Errorf(wire.Unsupported, "Lance file format %d.%d is not supported", f.major, f.minor)
	}
	if len(tail) < footerSize {
		return f, errTruncated
	}
	fields := tail[len(tail)-footerSize:]
	f.metadata = binary.LittleEndian.Uint64(fields)
	f.columnTable = binary.LittleEndian.Uint64(fields[8:])
	f.globalTable = binary.LittleEndian.Uint64(fields[16:])
	f.globals = binary.LittleEndian.Uint32(fields[24:])
	f.columns = binary.LittleEndian.Uint32(fields[28:])
	end := uint64(size - footerSize)
	if f.metadata > f.columnTable || f.columnTable > f.globalTable || f.globalTable > end ||
		uint64(f.columns)*tableEntrySize > f.globalTable-f.columnTable || uint64(f.globals)*tableEntrySize > end-f.globalTable {
		return f, errOutOfBounds
	}
	return f, nil
}

func (f *footer) append(b []byte) []byte {
	for _, offset := range []uint64{f.metadata, f.columnTable, f.globalTable} {
		b = binary.LittleEndian.AppendUint64(b, offset)
	}
	b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, f.globals), f.columns)
	b = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(b, f.major), f.minor)
	return append(b, magic...)
}

// within returns the range of that offset and size if it lies between start and end.
func within(offset, size uint64, start, end int64) (Range, error) {
	if offset < uint64(start) || offset > uint64(end) || size > uint64(end)-offset {
		return Range{}, errOutOfBounds
	}
	return Range{Offset: int64(offset), Length: int64(size)}, nil
}

func parseTableEntry(entry []byte, start, end int64) (Range, error) {
	return within(binary.LittleEndian.Uint64(entry), binary.LittleEndian.Uint64(entry[8:]), start, end)
}

func appendTableEntry(b []byte, r Range) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, uint64(r.Offset)), uint64(r.Length))
}
