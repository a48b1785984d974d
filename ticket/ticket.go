// Package ticket says what a read means, without I/O: it parses and checks a ticket, narrows blobs to the ranges asked
// for, and splits one read into several.
package ticket

import (
	"math"
	"strings"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/wire"
)

const defaultBatchBytes = 1 << 20

// Ticket is a read request that has been checked, as far as it can be without its dataset.
type Ticket struct {
	wire.ReadRequest
	// Account, if set, pays for the read and outlives it. Reads that are open at once for one call must share an
	// account, or each could wait for what another holds.
	Account *blobstore.Account `json:"-"`
	// Overlapped says that the caller sends each batch in the background, and asks for the next meanwhile.
	Overlapped bool `json:"-"`
}

// Parse reads a ticket's JSON.
func Parse(data []byte) (*Ticket, error) {
	t := &Ticket{}
	if err := wire.Decode(data, &t.ReadRequest); err != nil {
		return nil, err
	}
	return t, t.check()
}

// New checks a request that was built in code.
func New(request wire.ReadRequest) (*Ticket, error) {
	t := &Ticket{ReadRequest: request}
	return t, t.check()
}

// ForPath returns the scan of a whole dataset that a path descriptor stands for.
func ForPath(parts []string) (*Ticket, error) {
	return New(wire.ReadRequest{Op: wire.OpScan, At: wire.At{Dataset: strings.Join(parts, "/")}})
}

type keyTest struct {
	key    string
	failed bool
}

func refuseFirst(complaint string, tests ...keyTest) error {
	for _, test := range tests {
		if test.failed {
			return wire.Errorf(wire.BadRequest, "%q %s", test.key, complaint)
		}
	}
	return nil
}

func isZero(number *uint64) bool { return number != nil && *number == 0 }

func (t *Ticket) check() error {
	if t.Op == "" {
		return wire.Errorf(wire.BadRequest, `"op" is required: "scan" or "read_blobs"`)
	}
	if t.OnError == "" {
		t.OnError = wire.OnErrorFail
	}
	checkOp := t.checkScan
	if t.Op == wire.OpReadBlobs {
		checkOp = t.checkReadBlobs
	}
	for _, err := range [...]error{
		wire.CheckChoice("op", t.Op, wire.OpScan, wire.OpReadBlobs),
		wire.CheckDatasetName(t.Dataset),
		t.Check(),
		wire.CheckChoice("on_error", t.OnError, wire.OnErrorFail, wire.OnErrorNull),
		refuseFirst("must be above zero",
			keyTest{"batch_bytes", isZero(t.BatchBytes)}, keyTest{"max_endpoints", isZero(t.MaxEndpoints)},
			keyTest{"chunk_bytes", isZero(t.ChunkBytes)}, keyTest{"target_request_bytes", isZero(t.TargetRequestBytes)},
			keyTest{"io_buffer_size", isZero(t.IOBufferSize)}, keyTest{"max_concurrency", isZero(t.MaxConcurrency)}),
		checkOp(),
	} {
		if err != nil {
			return err
		}
	}
	if len(t.Columns) > wire.MaxColumns {
		return wire.Errorf(wire.TooLarge, `"columns" has %d names; the limit is %d`, len(t.Columns), wire.MaxColumns)
	}
	return nil
}

func (t *Ticket) checkScan() error {
	err := refuseFirst(`belongs to "op": "read_blobs", not to a scan`,
		keyTest{"column", t.Column != ""}, keyTest{"ranges", t.Ranges != nil}, keyTest{"chunk_bytes", t.ChunkBytes != nil})
	if err != nil {
		return err
	}
	if t.Blobs == "" {
		t.Blobs = wire.BlobDescriptors
	}
	return wire.CheckChoice("blobs", t.Blobs, wire.BlobDescriptors, wire.BlobBytes, wire.BlobURLs, wire.BlobSource)
}

func (t *Ticket) checkReadBlobs() error {
	err := refuseFirst(`belongs to "op": "scan", not to read_blobs`,
		keyTest{"limit", t.Limit != nil}, keyTest{"offset", t.Offset != nil}, keyTest{"blobs", t.Blobs != ""},
		keyTest{"with_row_id", t.WithRowID}, keyTest{"with_row_address", t.WithRowAddress},
		keyTest{"expires_in_seconds", t.ExpiresInSeconds != nil})
	switch listed := t.Listed(); {
	case err != nil:
		return err
	case t.Column == "":
		return wire.Errorf(wire.BadRequest, `read_blobs needs "column"`)
	case t.Ranges == nil:
		return nil
	case listed == nil:
		return wire.Errorf(wire.BadRequest, `"ranges" needs "indices", "ids" or "addresses", with one range per listed row`)
	case len(listed) != len(t.Ranges):
		return wire.Errorf(wire.BadRequest, `"ranges" has %d entries for %d listed rows`, len(t.Ranges), len(listed))
	}
	return nil
}

// bounded returns a setting within what sums of sizes can hold, or a default.
func bounded(setting *uint64, otherwise int64) int64 {
	if setting == nil {
		return otherwise
	}
	return int64(min(*setting, 1<<50))
}

// BatchLimit returns the bytes at which a batch ends.
func (t *Ticket) BatchLimit() int64 { return bounded(t.BatchBytes, defaultBatchBytes) }

// ChunkLimit returns the bytes at which a payload is cut, or zero.
func (t *Ticket) ChunkLimit() int64 { return bounded(t.ChunkBytes, 0) }

// Ordered reports whether rows must come in the order asked. A payload's chunks always do.
func (t *Ticket) Ordered() bool {
	return t.PreserveOrder == nil || *t.PreserveOrder || t.ChunkBytes != nil
}

// ReadOptions returns the ticket's settings for the scheduler.
func (t *Ticket) ReadOptions() blobstore.ReadOptions {
	options := blobstore.ReadOptions{
		TargetRequest: bounded(t.TargetRequestBytes, 0), BufferBytes: bounded(t.IOBufferSize, 0),
		MaxConcurrency: int(min(bounded(t.MaxConcurrency, 0), math.MaxInt32)), Unordered: !t.Ordered(),
		Overlapped: t.Overlapped,
	}
	if t.MaxGapBytes != nil {
		options.MaxGap = new(bounded(t.MaxGapBytes, 0))
	}
	return options
}

// Narrow returns the part of a blob that the ticket asks for from the listed row at a place in its selector.
func (t *Ticket) Narrow(blob blobstore.Extent, place int64) (blobstore.Extent, error) {
	if t.Ranges == nil {
		return blob, nil
	}
	offset, length, size := t.Ranges[place][0], t.Ranges[place][1], uint64(blob.Length)
	if offset > size || length > size-offset {
		return blob, wire.Errorf(wire.RangeOutOfBounds, "range %d, [%d, %d], does not fit the blob's %d bytes", place, offset, length, size)
	}
	blob.Offset, blob.Length = blob.Offset+int64(offset), int64(length)
	return blob, nil
}
