package commit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/set"
	"github.com/lance-flight/lance-flight/wire"
)

// stagedUploads are named by the digests of their names, which are their keys.
var stagedUploads = folder.Kind[staged]{Name: "upload"}

// staged is the record of an upload.
type staged struct {
	draft.Upload
	Created          time.Time      `json:"created"`
	Expires          time.Time      `json:"expires"`
	Origin           history.Origin `json:"read"`
	EncodedSchema    []byte         `json:"schema"`
	EncodedFragments [][]byte       `json:"fragment_list"`
}

func (l *Log) newStaged(upload *draft.Upload) *staged {
	s := &staged{Upload: *upload, Created: l.Now(), Origin: upload.Read.Origin()}
	s.ID = folder.NewID()
	s.Name = cmp.Or(s.Name, s.ID)
	s.FragmentCount = len(s.Fragments)
	s.Files = set.Distinct(slices.Concat(s.Files, lance.DataPaths(s.Fragments)))
	s.Expires = s.Created.Add(l.UploadTTL)
	return s
}

func (s *staged) key() string { return folder.Digest(s.Name) }

func (s *staged) encode() []byte {
	record := *s
	record.EncodedSchema = s.Schema.Marshal()
	record.EncodedFragments = make([][]byte, len(s.Fragments))
	for i := range s.Fragments {
		record.EncodedFragments[i] = s.Fragments[i].Append(nil)
	}
	return folder.Encode(record)
}

func (s *staged) result(dataset string) *wire.PutResult {
	return &wire.PutResult{
		Dataset: dataset, Upload: s.Name, State: wire.Staged, ExpiresAt: new(s.Expires),
		Rows: s.Rows, Fragments: s.FragmentCount, BlobBytes: s.BlobBytes,
	}
}

func (s *staged) expiredBy(now time.Time) bool { return s != nil && now.After(s.Expires) }

// readStaged returns the record of an upload, or nil.
func (l *Log) readStaged(ctx context.Context, key string) (*staged, error) {
	s, err := stagedUploads.Read(ctx, l.Folder, key)
	if s == nil {
		return nil, err
	}
	s.Schema, err = lance.UnmarshalSchema(s.EncodedSchema)
	s.Fragments = make([]lance.Fragment, len(s.EncodedFragments))
	for i := 0; err == nil && i < len(s.Fragments); i++ {
		s.Fragments[i], err = lance.UnmarshalFragment(s.EncodedFragments[i])
	}
	if err == nil && s.key() != key {
		err = errors.New("it is the record of another upload")
	}
	if err != nil {
		return nil, wire.Errorf(wire.Corrupt, "%s: %w", l.Key(stagedUploads.Path(key)), err)
	}
	return s, nil
}

// readUploads returns the record of each key, or nil.
func (l *Log) readUploads(ctx context.Context, keys []string) ([]*staged, error) {
	uploads := make([]*staged, len(keys))
	return uploads, parallel.Requests(keys, func(i int, key string) (err error) {
		uploads[i], err = l.readStaged(ctx, key)
		return err
	})
}

// Recorded is an upload that has a record.
type Recorded struct {
	*draft.Upload
	// Waiting is set if it can still be committed. Otherwise it has Expired, or has a fate already.
	Waiting, Expired bool
	// InUse is set if a version refers to its files.
	InUse bool

	record *staged
}

// ReadVersion returns the version that the upload's put saw.
func (r Recorded) ReadVersion() uint64 { return r.record.Origin.Version }

// Recorded returns the uploads that have records, by name.
func (l *Log) Recorded(ctx context.Context) ([]Recorded, error) {
	keys, err := stagedUploads.Names(ctx, l.Folder)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	uploads, err := l.readUploads(ctx, keys)
	if err != nil {
		return nil, err
	}
	fates, err := l.fatesNow(ctx, keys)
	if err != nil {
		return nil, err
	}
	var recorded []Recorded
	for i, s := range uploads {
		if s != nil {
			open, late := fates[i] == nil, s.expiredBy(l.Now())
			recorded = append(recorded, Recorded{&s.Upload, open && !late, open && late, fates[i].keepsFilesOf(s), s})
		}
	}
	slices.SortFunc(recorded, func(a, b Recorded) int { return cmp.Compare(a.Name, b.Name) })
	return recorded, nil
}

// ListUploads returns the uploads that wait for a commit, by name.
func (l *Log) ListUploads(ctx context.Context) (*wire.UploadsResult, error) {
	recorded, err := l.Recorded(ctx)
	result := &wire.UploadsResult{Uploads: []*wire.PutResult{}}
	for _, upload := range recorded {
		if upload.Waiting {
			result.Uploads = append(result.Uploads, upload.record.result(l.Name))
		}
	}
	return result, err
}

// StagedModes returns the mode of each of these uploads that is staged.
func (l *Log) StagedModes(ctx context.Context, names []string) (modes []wire.Mode, err error) {
	keys, err := keysOf(set.Distinct(names))
	if err != nil {
		return nil, err
	}
	uploads, err := l.readUploads(ctx, keys)
	for _, s := range uploads {
		if s != nil {
			modes = append(modes, s.Mode)
		}
	}
	return modes, err
}

func keysOf(names []string) ([]string, error) {
	if len(names) > wire.MaxUploadsPerCommit {
		return nil, wire.Errorf(wire.TooLarge, `"uploads" names %d uploads; the limit is %d`, len(names), wire.MaxUploadsPerCommit)
	}
	keys := make([]string, len(names))
	for i, name := range names {
		if err := wire.CheckUploadName(name); err != nil {
			return nil, err
		}
		keys[i] = folder.Digest(name)
	}
	return keys, nil
}
