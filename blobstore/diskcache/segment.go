package diskcache

import (
	"container/list"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"
)

// A segment is two files. The data file has its pieces end to end, each cut into blocks that a checksum follows.
// The index file has records: a header, and then one for each object and each piece. A record is written before the
// bytes that it describes, so that no crash leaves bytes of which it is unknown when to forget them.
type segment struct {
	id      uint64
	folder  *os.Root
	dataset *dataset
	group   string
	objects []*object
	element *list.Element // nil once it is dropped

	dataBytes, indexBytes int64
	used                  usage
	lastUsed              time.Time
}

const (
	dataSuffix  = ".data"
	indexSuffix = ".index"

	blockBytes       = 4 << 10
	storedBlockBytes = blockBytes + crc32.Size

	// A file takes whole blocks of the disk, and an entry in its folder.
	diskBlockBytes   = 4 << 10
	folderEntryBytes = 64
)

// The kinds of record.
const (
	headerKind = 'H'
	objectKind = 'O'
	pieceKind  = 'P'
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *segment) file(suffix string) string { return strconv.FormatUint(s.id, 10) + suffix }

// segmentID returns false for a name that is not that of a segment's file.
func segmentID(file string) (uint64, bool) {
	stem, suffix, _ := strings.Cut(file, ".")
	id, err := strconv.ParseUint(stem, 10, 63)
	return id, err == nil && ("."+suffix == dataSuffix || "."+suffix == indexSuffix)
}

func (s *segment) isDropped() bool { return s.element == nil }

// seal ends the appending to a segment.
func (s *segment) seal() {
	if s.dataset.tails[s.group] == s {
		delete(s.dataset.tails, s.group)
	}
}

func (s *segment) remove() (err error) {
	for _, suffix := range []string{dataSuffix, indexSuffix} {
		if failure := s.folder.Remove(s.file(suffix)); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func storedBytes(length int64) int64 { return length + (length+blockBytes-1)/blockBytes*crc32.Size }

func diskBytes(size int64) int64 {
	return (size+diskBlockBytes-1)/diskBlockBytes*diskBlockBytes + folderEntryBytes
}

// checksum also covers whose bytes a block holds, so that a sound block in the wrong place fails.
func (o *object) checksum(offset int64, block []byte) uint32 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return crc32.Update(uint32((o.seed+uint64(offset))*goldenRatio>>32), castagnoli, block)
}

// appendRecord frames a record: a checksum of the rest, the length of the body, the kind and the body.
func appendRecord(to []byte, kind byte, body []byte) []byte {
	start := len(to)
	to = binary.LittleEndian.AppendUint32(to, 0)
	to = binary.LittleEndian.AppendUint32(to, uint32(len(body)))
	to = append(append(to, kind), body...)
	binary.LittleEndian.PutUint32(to[start:], crc32.Checksum(to[start+crc32.Size:], castagnoli))
	return to
}

// cutRecord returns the first record and what follows it. The kind is zero if there is no sound record.
func cutRecord(from []byte) (kind byte, body, rest []byte) {
	const frameBytes = crc32.Size + 4 + 1
	if len(from) < frameBytes {
		return 0, nil, nil
	}
	end := frameBytes + int64(binary.LittleEndian.Uint32(from[crc32.Size:]))
	if end > int64(len(from)) || binary.LittleEndian.Uint32(from) != crc32.Checksum(from[crc32.Size:end], castagnoli) {
		return 0, nil, nil
	}
	return from[frameBytes-1], from[frameBytes:end], from[end:]
}

// header is what the body of a segment's first record starts with. The dataset's folder follows.
func header(rootID string) string { return "lance-flight cache 1\x00" + rootID + "\x00" }

type objectRecord struct {
	name
	stamp string
	since time.Time
}

func (r objectRecord) encode() []byte {
	return fmt.Appendf(nil, "%d\x00%s\x00%s\x00%s", r.since.UnixNano(), r.store, r.stamp, r.key)
}

func decodeObject(body []byte) (objectRecord, bool) {
	fields := strings.SplitN(string(body), "\x00", 4)
	since, err := strconv.ParseInt(fields[0], 10, 64)
	if err != nil || len(fields) < 4 {
		return objectRecord{}, false
	}
	return objectRecord{name{fields[1], fields[3]}, fields[2], time.Unix(0, since)}, true
}

type pieceRecord struct {
	object         uint32 // its number in the segment
	offset, length int64
}

func (r pieceRecord) encode() []byte {
	body := binary.LittleEndian.AppendUint32(make([]byte, 0, 16), r.object)
	body = binary.LittleEndian.AppendUint32(body, uint32(r.length))
	return binary.LittleEndian.AppendUint64(body, uint64(r.offset))
}

func decodePiece(body []byte) (pieceRecord, bool) {
	if len(body) != 16 {
		return pieceRecord{}, false
	}
	order := binary.LittleEndian
	return pieceRecord{order.Uint32(body), int64(order.Uint64(body[8:])), int64(order.Uint32(body[4:]))}, true
}
