// Package shard finds the samples of a WebDataset tar, and says how their members are named as columns.
package shard

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Member is a range of the uncompressed tar.
type Member struct{ Offset, Size int64 }

// Sample is the members whose names agree up to the first dot, by the rest of their names in lower case.
type Sample struct {
	Key     string
	Members map[string]Member
}

// Index is what a tar holds.
type Index struct {
	// Samples and Extensions are in the order in which they first appear. Several samples may have one key.
	Samples    []Sample
	Extensions []string
	// Skipped names the members that belong to no sample.
	Skipped []string
	// Archives counts the tars that were joined to make the file.
	Archives int
}

const (
	blockBytes = 512
	// maxExtensions is far more than any sample has.
	maxExtensions = 1024
)

var errCut = errors.New("the tar ends in the middle of a member: it was cut short, or is no tar; fetch it again")

// Read indexes an uncompressed tar, or several that were joined.
func Read(ctx context.Context, file *os.File) (*Index, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return nil, errors.New("it has no bytes, not even the end of a tar; fetch it again, or leave it out")
	}
	index := new(Index)
	for start := int64(0); start < info.Size(); index.Archives++ {
		a := archive{Index: index, end: start, byName: map[string]Member{}, byKey: map[string]Sample{}}
		failure := a.read(ctx, io.NewSectionReader(file, start, info.Size()-start), start)
		if !errors.Is(failure, io.EOF) && !errors.Is(failure, io.ErrUnexpectedEOF) &&
			!errors.Is(failure, tar.ErrHeader) {
			return nil, failure
		}
		zeros, err := countZeros(io.NewSectionReader(file, a.end, max(info.Size()-a.end, 0)))
		if err != nil {
			return nil, err
		}
		if zeros < blockBytes {
			return nil, a.unended(failure, start)
		}
		start = a.end + zeros
		if start < info.Size() {
			start -= zeros % blockBytes
		}
	}
	return index, nil
}

// archive reads the members up to the blocks of zeros that end a tar.
type archive struct {
	*Index
	// end is where the blocks of the last member end.
	end    int64
	byName map[string]Member
	byKey  map[string]Sample
	// open is the adjacent members with the latest key.
	open Sample
}

// unended explains why the members stop where no zeros follow.
func (a *archive) unended(failure error, start int64) error {
	switch {
	case start > 0 && a.end == start:
		return fmt.Errorf("what follows the tar's end, at byte %d, is no tar and may be a damaged one; "+
			"fetch it again, or remove those bytes", start)
	case errors.Is(failure, tar.ErrHeader):
		return fmt.Errorf("invalid tar header at byte %d: it is damaged, or is no tar; fetch it again", a.end)
	case errors.Is(failure, io.ErrUnexpectedEOF):
		return errCut
	}
	return errors.New("the tar lacks its end, so it was cut short and samples may be missing; fetch it again, " +
		"or accept what it has by adding zeros to the uncompressed file, as with truncate -s +1024")
}

// read always ends with an error, which at best is io.EOF.
func (a *archive) read(ctx context.Context, section *io.SectionReader, start int64) error {
	defer a.closeSample()
	members := tar.NewReader(section)
	for ctx.Err() == nil {
		header, err := members.Next()
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // No name is ever opened.
			return err
		}
		// The reader is not buffered, so it now stands at the member's first byte.
		offset, _ := section.Seek(0, io.SeekCurrent)
		member := Member{Offset: start + offset}
		if !slices.Contains(headerOnly, header.Typeflag) {
			member.Size = header.Size
		}
		if err := a.take(header, member); err != nil {
			return err
		}
		if member.Size > section.Size()-offset {
			return errCut
		}
		a.end = (member.Offset + member.Size + blockBytes - 1) / blockBytes * blockBytes
	}
	return ctx.Err()
}

// headerOnly holds the kinds of member that have no bytes, whatever size they state.
var headerOnly = []byte{tar.TypeLink, tar.TypeSymlink, tar.TypeChar, tar.TypeBlock, tar.TypeDir, tar.TypeFifo}

func (a *archive) take(header *tar.Header, member Member) error {
	name := path.Clean(header.Name)
	target, linked := a.byName[path.Clean(header.Linkname)]
	switch kind := header.Typeflag; {
	case kind == tar.TypeDir, kind == tar.TypeXGlobalHeader:
		return nil
	case kind == tar.TypeGNUSparse, header.PAXRecords["GNU.sparse.major"]+header.PAXRecords["GNU.sparse.size"] != "":
		return fmt.Errorf("member %q is sparse; make the tar without --sparse", name)
	case kind == tar.TypeLink && linked:
		member = target
	case kind != tar.TypeReg && kind != tar.TypeCont:
		a.Skipped = append(a.Skipped, name)
		return nil
	}
	a.byName[name] = member
	return a.add(name, member)
}

// reserved matches what WebDataset keeps for a shard's own metadata, and what macOS adds.
var reserved = regexp.MustCompile(`^(__[^/]*__($|/)|__MACOSX/)`)

func (a *archive) add(name string, member Member) error {
	folder, base := path.Split(name)
	stem, extension, _ := strings.Cut(base, ".")
	if stem == "" || extension == "" || reserved.MatchString(name) {
		a.Skipped = append(a.Skipped, name)
		return nil
	}
	if !utf8.ValidString(name) {
		return fmt.Errorf("the name of member %q is not UTF-8", name)
	}
	if key := folder + stem; key != a.open.Key {
		a.closeSample()
		a.open = Sample{Key: key, Members: map[string]Member{}}
	}
	extension = strings.ToLower(extension)
	if _, twice := a.open.Members[extension]; twice {
		return fmt.Errorf("member %q is there twice in one sample; make the tar with one of them", name)
	}
	a.open.Members[extension] = member
	if !slices.Contains(a.Extensions, extension) {
		a.Extensions = append(a.Extensions, extension)
	}
	if len(a.Extensions) > maxExtensions {
		return fmt.Errorf("its members have over %d different extensions, counted from their first dots, "+
			"so it is no WebDataset; unpack it, and put the folder", maxExtensions)
	}
	return nil
}

// closeSample adds the open members to an earlier sample with their key that lacks them all, as a tar that was not
// sorted needs. Otherwise they are a sample of their own.
func (a *archive) closeSample() {
	if a.open.Members == nil {
		return
	}
	earlier, joins := a.byKey[a.open.Key]
	for extension := range a.open.Members {
		_, has := earlier.Members[extension]
		joins = joins && !has
	}
	if joins {
		maps.Copy(earlier.Members, a.open.Members)
		return
	}
	a.byKey[a.open.Key] = a.open
	a.Samples = append(a.Samples, a.open)
}

// countZeros returns how many zeros a reader starts with.
func countZeros(reader io.Reader) (int64, error) {
	var zeros int64
	buffer := make([]byte, 32<<10)
	for {
		n, err := reader.Read(buffer)
		if i := slices.IndexFunc(buffer[:n], func(b byte) bool { return b != 0 }); i >= 0 {
			return zeros + int64(i), nil
		}
		zeros += int64(n)
		if errors.Is(err, io.EOF) {
			return zeros, nil
		}
		if err != nil {
			return 0, err
		}
	}
}
