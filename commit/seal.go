package commit

import (
	"context"
	"maps"
	"slices"
	"time"
)

// fewUploads is how many fates a commit reads again on each attempt. One with more watches its seal instead.
const fewUploads = 8

// seal says that a commit of some uploads may be under way. It need not outlive a power cut, as that commit does not.
type seal struct {
	Created time.Time `json:"created"`
	Uploads []string  `json:"uploads"`
	// Revoked is set by an abort, to tell a commit that watches its seal that it must read the fates again.
	Revoked bool `json:"revoked,omitzero"`
}

func (l *Log) writeSeal(ctx context.Context, id string, s *seal) error {
	return l.store.PutHint(ctx, l.Key(sealKind.path(id)), encodeRecord(s))
}

func (l *Log) deleteSeal(ctx context.Context, id string) error {
	return l.store.Delete(ctx, l.Key(sealKind.path(id)))
}

// sealsOn returns the seals that name any of the uploads, by id.
func (l *Log) sealsOn(ctx context.Context, keys []string) (map[string]*seal, error) {
	seals, err := readAll(ctx, l, sealKind, readUnsynced[seal])
	wanted := setOf(keys)
	maps.DeleteFunc(seals, func(_ string, s *seal) bool { return !s.namesAny(wanted) })
	return seals, err
}

func (s *seal) namesAny(keys map[string]bool) bool {
	return slices.ContainsFunc(s.Uploads, func(key string) bool { return keys[key] })
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
