package edit

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	// OwnMetadata starts the keys of the table metadata that this service keeps. No restore takes it back.
	OwnMetadata = "lance_flight."

	writerLibrary = "lance-flight"
	// writerVersion counts changes to how manifests are written. Some Lance releases compare it with their own
	// version, whatever the library, and distrust anything below 0.9.
	writerVersion = "1.0.0"
)

// Version is a manifest and its transaction in the making, out of one change or several appends.
type Version struct {
	Manifest    *lance.Manifest
	Transaction *lance.Transaction
	// Written are the data files that the version adds.
	Written []lance.DataFile

	nextFragmentID uint64
}

// Next starts the version after a manifest, which is nil for a table that has none. It never changes that manifest.
func Next(before *lance.Manifest, at time.Time, uuid string) *Version {
	m := &lance.Manifest{Version: 1, Schema: &lance.Schema{}, DataFormat: lance.Format22}
	if before != nil {
		m = before.Successor()
		m.DataFormat = m.StorageVersion()
	}
	transaction := &lance.Transaction{ReadVersion: m.Version - 1, UUID: uuid, Properties: map[string]string{}}
	m.WriterLibrary, m.WriterVersion = writerLibrary, writerVersion
	m.Timestamp = at
	m.TransactionFile = transaction.FileName()
	return &Version{Manifest: m, Transaction: transaction, nextFragmentID: uint64(m.NextFragmentID())}
}

// SetMetadata sets a key of the table metadata.
func (v *Version) SetMetadata(key, value string) {
	if v.Manifest.TableMetadata == nil {
		v.Manifest.TableMetadata = map[string]string{}
	}
	v.Manifest.TableMetadata[key] = value
}

// Apply makes a change, or fails and leaves the version as it was. Only appends may follow another change.
func (v *Version) Apply(c *Change) error {
	c = c.withAppended(v.Manifest)
	added := len(c.Added)
	for _, rewrite := range c.Rewrites {
		added += len(rewrite.New)
	}
	firstID := max(v.nextFragmentID, uint64(c.FirstFragmentID))
	if firstID+uint64(added) > math.MaxUint32 {
		return wire.Errorf(wire.TooLarge, "it has used up its fragment ids")
	}
	bases, err := withBases(v.Manifest.Bases, c.Bases)
	if err != nil {
		return err
	}
	work := *v
	work.Manifest = new(*v.Manifest)
	work.Transaction = new(*v.Transaction)
	work.nextFragmentID = firstID
	work.Manifest.Bases = bases
	work.Manifest.Schema = cmp.Or(c.Schema, v.Manifest.Schema)
	work.Transaction.Operation = cmp.Or(v.Transaction.Operation, c.Operation)
	if c.StableRowIDs && !v.Manifest.WriterFlags.Has(lance.FlagStableRowIDs) {
		if v.nextFragmentID > 0 {
			return wire.Errorf(wire.CommitConflict, `it was created without "stable_row_ids" meanwhile`)
		}
		work.Manifest.SetFlag(lance.FlagStableRowIDs)
	}
	switch c.Operation {
	case lance.OpAppend, lance.OpReserve:
	case lance.OpOverwrite:
		// As in Lance, the config, the bases and the table metadata stay, and ids keep rising.
		work.Manifest.Fragments = nil
		work.Manifest.Indexes = nil
		work.Manifest.DataFormat = c.Format
	case lance.OpRestore:
		work.restore(c.Restored)
	default:
		if err := work.Manifest.Schema.CheckKeyKept(v.Manifest.Schema); err != nil {
			return err
		}
		if err := work.editFragments(c); err != nil {
			return err
		}
	}
	if err := work.addRows(c.Added); err != nil {
		return err
	}
	*v = work
	return nil
}

// restore goes back to an old manifest in all but what must never go back: ids, some flags, and our own metadata.
func (v *Version) restore(old *lance.Manifest) {
	newest, m := v.Manifest, old.Successor()
	m.Version = newest.Version
	m.Timestamp = newest.Timestamp
	m.TransactionFile = newest.TransactionFile
	m.WriterLibrary, m.WriterVersion = writerLibrary, writerVersion
	m.NextRowID = max(m.NextRowID, newest.NextRowID)
	m.SetFlag(newest.WriterFlags & (lance.FlagMixedVersions | lance.FlagManagedBlobs))
	maps.DeleteFunc(m.TableMetadata, func(key, _ string) bool { return strings.HasPrefix(key, OwnMetadata) })
	v.Manifest = m
	for key, value := range newest.TableMetadata {
		if strings.HasPrefix(key, OwnMetadata) {
			v.SetMetadata(key, value)
		}
	}
	v.nextFragmentID = max(v.nextFragmentID, uint64(m.NextFragmentID()))
	v.Transaction.RestoredVersion = old.Version
}

// Finish derives what follows from the changes, and puts the transaction in the manifest.
func (v *Version) Finish() {
	m, transaction := v.Manifest, v.Transaction
	if v.nextFragmentID > 0 {
		m.MaxFragmentID = new(lance.FragmentID(v.nextFragmentID - 1))
	}
	m.Schema = m.Schema.WithDeclaredKeys()
	v.upgradeLegacyBlobs()
	v.deriveFlags()
	v.raiseFormatForBlobs()
	switch transaction.Operation {
	case lance.OpOverwrite:
		transaction.Schema = m.Schema
		if m.Version == 1 {
			transaction.Bases = m.Bases
		}
	case lance.OpMerge:
		transaction.Fragments = m.Fragments
		fallthrough
	case lance.OpProject:
		transaction.Schema = m.Schema
		transaction.KeepsNullability = true
	default:
	}
	m.Transaction = transaction.Marshal()
}

func (v *Version) deriveFlags() {
	m := v.Manifest
	m.ReaderFlags &^= lance.FlagDeletions
	m.WriterFlags &^= lance.FlagDeletions
	for i := range m.Fragments {
		if deletion := m.Fragments[i].Deletion; deletion != nil {
			m.SetFlag(lance.FlagDeletions)
			if deletion.Inline != nil {
				m.SetFlag(lance.FlagInlineDeletions)
			}
		}
	}
	if len(m.Bases) > 0 {
		m.SetFlag(lance.FlagBasePaths)
	}
	if slices.ContainsFunc(v.Written, func(file lance.DataFile) bool { return file.Format() != m.DataFormat }) {
		m.SetFlag(lance.FlagMixedVersions)
	}
}

// upgradeLegacyBlobs makes each legacy blob field that a new 2.2 file holds a blob v2 field under the same id, as Lance
// does: such files hold descriptors, and readers take old pages under either kind of field.
func (v *Version) upgradeLegacyBlobs() {
	stale := func(field *lance.Field) bool {
		return field.IsLegacyBlob() && slices.ContainsFunc(v.Written, func(file lance.DataFile) bool {
			return file.Format() == lance.Format22 && slices.Contains(file.Fields, field.ID)
		})
	}
	if !hasField(v.Manifest.Schema, stale) {
		return
	}
	nextID := v.Manifest.NextFieldID()
	v.Manifest.Schema = v.Manifest.Schema.Clone()
	for field := range v.Manifest.Schema.Walk() {
		if stale(field) {
			field.ConvertBlob(lance.Format22)
		}
	}
	v.Manifest.Schema.AssignIDs(nextID)
}

// raiseFormatForBlobs lets Lance go on rewriting an older table that has a blob v2 column. It writes in the table's
// default format, and older ones cannot hold that column. An append leaves the format, as Lance's does.
func (v *Version) raiseFormatForBlobs() {
	rewrites := len(v.Written) > 0 && v.Transaction.Operation != lance.OpAppend
	if rewrites && hasField(v.Manifest.Schema, (*lance.Field).IsBlobV2) {
		v.Manifest.DataFormat = lance.Format22
	}
}

func hasField(schema *lance.Schema, wanted func(*lance.Field) bool) bool {
	for field := range schema.Walk() {
		if wanted(field) {
			return true
		}
	}
	return false
}
