package client

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/lance-flight/lance-flight/wire"
)

// firstReadAhead is what a Read fetches after a seek. It doubles for as long as reads follow one another.
const firstReadAhead = 64 << 10

// BlobFile is one blob at one version, fetched as it is read. It holds nothing open, so it needs no closing. Only the
// methods that move the cursor (Read, Seek, WriteTo) are unsafe for concurrent use.
type BlobFile struct {
	ctx     context.Context // The io interfaces have nowhere else to take it from.
	dataset *Dataset
	column  string
	address uint64
	object  wire.URL

	cursor int64
	// window holds the bytes from windowStart on.
	window      []byte
	windowStart int64
}

// TakeBlobs returns a file for each selected row's blob, or nil for a null one. The files read within ctx.
func (d *Dataset) TakeBlobs(ctx context.Context, column string, rows wire.Selector) ([]*BlobFile, error) {
	pinned := *d
	var files []*BlobFile
	err := d.client.scanAddresses(ctx, &pinned.at, rows, 0, func(addresses []uint64) error {
		for first := 0; first == 0 || first < len(addresses); first += wire.MaxURLRows {
			opened, err := pinned.openBlobs(ctx, column, addresses[first:min(len(addresses), first+wire.MaxURLRows)])
			if err != nil {
				return err
			}
			files = append(files, opened...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return files, nil
}

// openBlobs asks where the blobs are, because that also gives the length of a whole external object.
func (d *Dataset) openBlobs(ctx context.Context, column string, addresses []uint64) ([]*BlobFile, error) {
	objects, err := d.ObjectURLs(ctx, column, Addresses(addresses...))
	if err != nil {
		return nil, err
	}
	if len(objects.URLs) != len(addresses) {
		return nil, fmt.Errorf("the server located %d blobs of %d", len(objects.URLs), len(addresses))
	}
	files := make([]*BlobFile, len(addresses))
	for i, object := range objects.URLs {
		if object != nil {
			files[i] = &BlobFile{ctx: ctx, dataset: d, column: column, address: addresses[i], object: *object}
		}
	}
	return files, nil
}

// Size returns the blob's length.
func (f *BlobFile) Size() int64 { return int64(min(f.object.Length, math.MaxInt64)) }

// Address returns the _rowaddr of the blob's row.
func (f *BlobFile) Address() uint64 { return f.address }

// stream writes a range of the blob to out.
func (f *BlobFile) stream(offset, length int64, out func([]byte) error) error {
	if length <= 0 {
		return nil
	}
	options := ReadOptions{
		Rows: Addresses(f.address), Ranges: [][2]uint64{{uint64(offset), uint64(length)}},
		ChunkBytes: uint64(f.dataset.client.sizes.piece),
	}
	for chunk, err := range f.dataset.ReadBlobs(f.ctx, f.column, options) {
		if err == nil {
			err = out(chunk.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadAt fetches exactly the bytes asked for, and leaves the cursor alone.
func (f *BlobFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("reading a blob at offset %d: %w", offset, fs.ErrInvalid)
	}
	err = f.stream(offset, min(int64(len(p)), f.Size()-offset), func(chunk []byte) error {
		n += copy(p[n:], chunk)
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Read reads at the cursor, and fetches ahead so that small reads do not each cost a round trip.
func (f *BlobFile) Read(p []byte) (int, error) {
	if f.cursor >= f.Size() {
		return 0, io.EOF
	}
	if windowEnd := f.windowStart + int64(len(f.window)); len(p) > 0 && (f.cursor < f.windowStart || f.cursor >= windowEnd) {
		ahead := int64(firstReadAhead)
		if f.cursor == windowEnd {
			ahead = max(ahead, min(2*int64(len(f.window)), f.dataset.client.sizes.piece))
		}
		window := make([]byte, min(max(ahead, min(int64(len(p)), f.dataset.client.sizes.row)), f.Size()-f.cursor))
		if _, err := f.ReadAt(window, f.cursor); err != nil {
			return 0, err
		}
		f.window, f.windowStart = window, f.cursor
	}
	if len(p) == 0 {
		return 0, nil
	}
	n := copy(p, f.window[f.cursor-f.windowStart:])
	f.cursor += int64(n)
	return n, nil
}

// Seek moves the cursor. It never calls the server.
func (f *BlobFile) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.cursor
	case io.SeekEnd:
		offset += f.Size()
	default:
		return 0, fmt.Errorf("seeking in a blob with whence %d: %w", whence, fs.ErrInvalid)
	}
	if offset < 0 {
		return 0, fmt.Errorf("seeking to offset %d of a blob: %w", offset, fs.ErrInvalid)
	}
	f.cursor = offset
	return offset, nil
}

// WriteTo streams the rest of the blob with one request, which is what [io.Copy] does with a BlobFile.
func (f *BlobFile) WriteTo(w io.Writer) (int64, error) {
	start := f.cursor
	err := f.stream(start, f.Size()-start, func(chunk []byte) error {
		n, err := w.Write(chunk)
		f.cursor += int64(n)
		return err
	})
	return f.cursor - start, err
}

// SignedURL returns a URL for the blob that needs no token, or nil if the server can make none.
func (f *BlobFile) SignedURL(ctx context.Context, options SignOptions) (*wire.URL, error) {
	return onlyURL(f.dataset.SignedURLs(ctx, f.column, Addresses(f.address), options))
}

// PublicURL returns a lasting URL for the blob, or nil if it is under none of the server's public bases.
func (f *BlobFile) PublicURL(ctx context.Context) (*wire.URL, error) {
	return onlyURL(f.dataset.PublicURLs(ctx, f.column, Addresses(f.address)))
}

// ObjectURL returns the blob's address in its store.
func (f *BlobFile) ObjectURL() *wire.URL { return new(f.object) }

func onlyURL(result *wire.URLsResult, err error) (*wire.URL, error) {
	if err != nil || len(result.URLs) == 0 {
		return nil, err
	}
	return result.URLs[0], nil
}
