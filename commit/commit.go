package commit

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lance-flight/lance-flight/wire"
)

// Commit makes staged uploads visible, all in one version or none. The same request sent again gets the first result.
// A request without a mode commits uploads that append or create.
func (l *Log) Commit(ctx context.Context, asked wire.CommitRequest) (*wire.CommitResult, error) {
	keys, err := keysOf(asked.Uploads)
	switch {
	case err != nil:
		return nil, err
	case len(keys) == 0:
		return nil, wire.Errorf(wire.BadRequest, `"uploads" must name at least one upload`)
	case len(setOf(keys)) < len(keys):
		return nil, wire.Errorf(wire.BadRequest, `"uploads" names an upload twice`)
	}
	if err := cmp.Or(asked.Mode, wire.Append).Check(); err != nil {
		return nil, err
	}
	if err := l.refuseGivenNames(ctx, asked.Uploads...); err != nil {
		return nil, l.counted(err)
	}
	made, fates, err := l.commit(ctx, asked, keys)
	if made != nil {
		return made, nil
	}
	if made, settled := l.judge(asked, fates); made != nil || settled != nil {
		return made, l.counted(settled)
	}
	return nil, l.counted(err)
}

func (l *Log) counted(err error) error {
	if wire.ReasonOf(err) == wire.CommitConflict {
		l.registry.metrics.conflicts.Inc()
	}
	return err
}

// commit returns the result of a commit that this call made, or else why not, with the fates that may explain it.
func (l *Log) commit(ctx context.Context, asked wire.CommitRequest, keys []string) (*wire.CommitResult, []*fate, error) {
	uploads, err := l.readUploads(ctx, keys)
	if err != nil {
		return nil, nil, err
	}
	r := &request{
		log: l, mode: asked.Mode, uploads: uploads, keys: keys, readVersion: asked.ReadVersion, ifVersion: asked.IfVersion,
		fingerprint: fingerprintOf(asked.Uploads, asked.ReadVersion, asked.IfVersion),
	}
	var made *Snapshot
	if err = r.admit(ctx, asked); err == nil {
		made, err = r.runSealed(ctx)
	}
	if made != nil {
		return &wire.CommitResult{Version: made.version(), Rows: r.rows()}, nil, nil
	}
	fates, err := r.explain(ctx, err)
	return nil, fates, err
}

// admit checks a request against the records of its uploads, and aborts those that have expired.
func (r *request) admit(ctx context.Context, asked wire.CommitRequest) error {
	l := r.log
	if i := slices.Index(r.uploads, nil); i >= 0 {
		return l.uploadNotFound(asked.Uploads[i])
	}
	var expired []string
	for i, s := range r.uploads {
		if l.now().After(s.Expires) {
			expired = append(expired, r.keys[i])
		}
	}
	if len(expired) > 0 {
		ctx, cancel := detach(ctx)
		defer cancel()
		_, err := l.abort(ctx, abortion{keys: expired, expired: true})
		return cmp.Or(err, errSettled)
	}
	r.mode = modeFor(asked.Mode, r.uploads[0].Mode)
	for _, s := range r.uploads {
		if s.Mode != r.mode {
			return wire.Errorf(wire.UploadMismatch, `upload %q of %q was put with "mode": %q, and the commit has %q`, s.Name, l.name, s.Mode, r.mode)
		}
	}
	if asked.ExpectRows != nil && *asked.ExpectRows != r.rows() {
		return wire.Errorf(wire.UploadMismatch, `the uploads to %q hold %d rows, and "expect_rows" is %d`, l.name, r.rows(), *asked.ExpectRows)
	}
	return nil
}

// modeFor returns the mode of a commit. One that can destroy rows must be asked for.
func modeFor(asked, put wire.Mode) wire.Mode {
	if asked == "" && put == wire.Create {
		return put
	}
	return cmp.Or(asked, wire.Append)
}

func (l *Log) uploadNotFound(name string) error {
	return wire.Errorf(wire.UploadNotFound, "%q has no upload %q: no put of that name has finished", l.name, name)
}

// runSealed runs the request under a seal, which stays only if the outcome is unknown.
func (r *request) runSealed(ctx context.Context) (*Snapshot, error) {
	l := r.log
	r.seal = newID()
	var made *Snapshot
	err := l.writeSeal(ctx, r.seal, &seal{Created: l.now(), Uploads: r.keys})
	if err == nil {
		err = r.checkNotWithdrawn(ctx)
	}
	if err == nil {
		made, err = r.run(ctx)
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	if made != nil {
		r.finish(ctx)
	} else if !isUnknown(err) {
		l.shrug("remove a seal", r.unseal(ctx))
	}
	return made, err
}

// checkNotWithdrawn reads again the records of puts that may take them back, which they do only if they see no seal.
func (r *request) checkNotWithdrawn(ctx context.Context) error {
	return forEach(r.uploads, func(i int, s *staged) error {
		if !s.Committing {
			return nil
		}
		now, err := readStaged(ctx, r.log, uploadKind.path(r.keys[i]))
		if err == nil && (now == nil || now.ID != s.ID) {
			return wire.Errorf(wire.Busy, "another put of upload %q to %q has just ended; send this again", s.Name, r.log.name)
		}
		return err
	})
}

// explain returns the final fates of a failed request's uploads, nil where there is none, and the error to give if
// they explain nothing. Whatever went wrong, another call may have committed or aborted them.
func (r *request) explain(ctx context.Context, failure error) ([]*fate, error) {
	l := r.log
	ctx, cancel := detach(ctx)
	defer cancel()
	fates, err := r.finalFates(ctx, failure)
	switch {
	case err != nil && isUnknown(failure):
		return nil, failure
	case err != nil:
		return nil, err
	case errors.Is(failure, errSettled):
		failure = wire.Errorf(wire.Busy, "%q was dropped during the commit", l.name)
	}
	return fates, failure
}

func (r *request) finalFates(ctx context.Context, failure error) ([]*fate, error) {
	l := r.log
	head, err := l.head(ctx)
	if reason := wire.ReasonOf(failure); err == nil && (reason == wire.CommitConflict || reason == wire.DatasetExists) {
		err = r.recoverInterrupted(ctx, head)
	}
	if err != nil {
		return nil, err
	}
	fates, err := l.fatesAt(ctx, head, r.keys)
	if err != nil {
		return nil, err
	}
	// An abort that has begun must end before anyone can be told, and a commit that was interrupted is tidied up.
	a := abortion{}
	if r.draft != nil && !isUnknown(failure) {
		a.givenUp = r.uploads[0].ID
	}
	var places []int
	for i, f := range fates {
		if f.is(aborting) || f != nil && r.uploads[i] != nil {
			a.keys, places = append(a.keys, r.keys[i]), append(places, i)
		}
	}
	if len(a.keys) == 0 {
		return fates, nil
	}
	final, err := l.abort(ctx, a)
	for j, f := range final {
		fates[places[j]] = f
	}
	return fates, err
}

// recoverInterrupted looks for the receipts of an earlier commit of these uploads that never tidied up.
func (r *request) recoverInterrupted(ctx context.Context, head *Snapshot) error {
	givenUp := ""
	if r.draft != nil {
		givenUp = r.uploads[0].ID
	}
	seals, uploads, err := r.log.commitsUnderWay(ctx, r.keys, givenUp)
	if err != nil || len(seals) == 0 && len(uploads) == 0 {
		return err
	}
	return r.log.recoverFates(ctx, head, oldestRead(r.uploads, head.version()), r.keys)
}

// judge returns what the fates of a request's uploads decide: a replay, a refusal, or nothing.
func (l *Log) judge(asked wire.CommitRequest, fates []*fate) (*wire.CommitResult, error) {
	if i := slices.IndexFunc(fates, func(f *fate) bool { return f.is(committed) }); i >= 0 {
		f := fates[i]
		if f.Request == fingerprintOf(asked.Uploads, asked.ReadVersion, asked.IfVersion) && f.Mode == modeFor(asked.Mode, f.Mode) &&
			(asked.ExpectRows == nil || *asked.ExpectRows == f.RequestRows) {
			return &wire.CommitResult{Version: f.Version, Rows: f.RequestRows, Replayed: true}, nil
		}
		return nil, l.conflict("upload %q was committed in version %d by a different request", asked.Uploads[i], f.Version)
	}
	if i := slices.IndexFunc(fates, func(f *fate) bool { return f.is(aborted) }); i >= 0 {
		return nil, l.abortedError(asked.Uploads[i], fates[i])
	}
	return nil, nil
}
