package client

import (
	"context"

	"github.com/lance-flight/lance-flight/wire"
)

// Dataset is a handle on one dataset. It never changes, costs nothing, and is safe for concurrent use.
//
// Reads see the handle's version: the latest at the time of each call, unless AtVersion, AtTag or Pin chose one. Puts
// and upkeep act on the latest version, except where a method says otherwise.
type Dataset struct {
	client *Client
	at     wire.At
}

// Name returns the dataset's name.
func (d *Dataset) Name() string { return d.at.Dataset }

// AtVersion returns a handle that reads one version.
func (d *Dataset) AtVersion(version uint64) *Dataset {
	return &Dataset{client: d.client, at: wire.At{Dataset: d.Name(), Version: &version}}
}

// AtTag returns a handle that reads the version with a tag.
func (d *Dataset) AtTag(tag string) *Dataset {
	return &Dataset{client: d.client, at: wire.At{Dataset: d.Name(), Tag: &tag}}
}

// Pin returns a handle that keeps reading what this one reads now, with its description. If the dataset is dropped and
// made again, the pinned handle fails and does not read the newcomer.
func (d *Dataset) Pin(ctx context.Context) (*Dataset, *wire.DescribeResult, error) {
	description, err := d.Describe(ctx)
	if err != nil {
		return nil, nil, err
	}
	at := wire.At{Dataset: d.Name(), Version: new(description.Version), Snapshot: description.Snapshot}
	return &Dataset{client: d.client, at: at}, description, nil
}

// Describe returns the version's row count, columns and more.
func (d *Dataset) Describe(ctx context.Context) (*wire.DescribeResult, error) {
	return act[wire.DescribeResult](ctx, d.client, "describe", d.at)
}

// Versions lists the dataset's versions, oldest first.
func (d *Dataset) Versions(ctx context.Context) ([]wire.VersionInfo, error) {
	result, err := act[wire.VersionsResult](ctx, d.client, "list_versions", wire.DatasetRequest{Dataset: d.Name()})
	if err != nil {
		return nil, err
	}
	return result.Versions, nil
}

// Indices selects rows by their positions among the live rows, in this order and with repeats. With none it selects
// nothing, whereas the zero [wire.Selector] selects every row.
func Indices(indices ...uint64) wire.Selector { return wire.Selector{Indices: orEmpty(indices)} }

// IDs selects rows by _rowid, as Indices does by position.
func IDs(ids ...uint64) wire.Selector { return wire.Selector{IDs: orEmpty(ids)} }

// Addresses selects rows by _rowaddr, as Indices does by position.
func Addresses(addresses ...uint64) wire.Selector {
	return wire.Selector{Addresses: orEmpty(addresses)}
}

// Filter selects the rows for which an SQL predicate holds.
func Filter(predicate string) wire.Selector { return wire.Selector{Filter: &predicate} }

func orEmpty(numbers []uint64) []uint64 {
	if numbers == nil {
		return []uint64{}
	}
	return numbers
}

// unlessZero leaves a key out of a request where zero stands for the server's default.
func unlessZero(number uint64) *uint64 {
	if number == 0 {
		return nil
	}
	return &number
}
