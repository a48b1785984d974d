package commit

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/lance/edit"
)

// nextVersion is the version after head, while the changes of one round are applied to it.
type nextVersion struct {
	*edit.Version
	log    *Log
	head   *history.Snapshot
	origin history.Origin
	prefix string
	// Of head's receipts it leaves out those that are copied, and it adds its own.
	leftOut, added []string
}

func (l *Log) begin(head *history.Snapshot) *nextVersion {
	var before *lance.Manifest
	if head != nil {
		before = head.Manifest
	}
	next := &nextVersion{Version: edit.Next(before, l.Now(), uuid.NewString()), log: l, head: head, prefix: l.receiptPrefix()}
	m := next.Manifest
	if head != nil {
		next.Transaction.Properties[history.ParentProperty] = head.ID
	}
	m.TransactionFile = ownTransactionPrefix + m.TransactionFile
	next.origin = history.Origin{Version: m.Version, Snapshot: history.SnapshotID(m)}
	delete(m.TableMetadata, history.VacantKey)
	for key, receipt := range m.TableMetadata {
		if copied, _ := l.registry.copied.get(receipt); copied && strings.HasPrefix(key, next.prefix) {
			delete(m.TableMetadata, key)
			next.leftOut = append(next.leftOut, receipt)
		}
	}
	return next
}

// exists reports whether the dataset has been created, if only by an earlier part of this version.
func (n *nextVersion) exists() bool { return n.head.Exists() || n.Transaction.Operation != 0 }

func (n *nextVersion) apply(change *edit.Change) error {
	if err := n.Apply(change); err != nil {
		return fmt.Errorf("dataset %q: %w", n.log.Name, err)
	}
	if !n.head.Exists() {
		n.Transaction.Properties[history.CreatesProperty] = "true"
	}
	return nil
}

// label is what the history says of a version. Any part may be empty.
type label struct {
	operation, author, message string
	upkeep                     bool
}

func (n *nextVersion) describe(l label) {
	for property, value := range map[string]string{
		history.OperationProperty: l.operation, history.AuthorProperty: l.author, history.MessageProperty: l.message,
	} {
		if value != "" {
			n.Transaction.Properties[property] = value
		}
	}
	if l.upkeep {
		n.Transaction.Properties[history.UpkeepProperty] = "true"
	}
}

// changeNothing makes a version that no concurrent writer conflicts with.
func (n *nextVersion) changeNothing() error {
	if n.head.Exists() {
		return n.apply(&edit.Change{Operation: lance.OpReserve})
	}
	n.SetMetadata(history.VacantKey, strconv.FormatUint(n.origin.Version, 10))
	// Lance cannot open a table without columns.
	schema := &lance.Schema{Fields: []*lance.Field{{Name: "vacant", LogicalType: "bool", Nullable: true}}}
	return n.apply(&edit.Change{Operation: lance.OpOverwrite, Schema: schema, Format: lance.Format22})
}

// addReceipt records that this version commits an upload or an action, and returns the receipt.
func (n *nextVersion) addReceipt(key string, f fate) string {
	f.State = committed
	f.Origin = n.origin
	receipt := string(folder.Encode(f))
	n.SetMetadata(n.prefix+key, receipt)
	n.added = append(n.added, receipt)
	return receipt
}
