package actions

import (
	"context"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// Description is what ListActions says of an action.
type Description struct{ Name, Summary string }

type handler func(s *Service, ctx context.Context, c auth.Caller, body []byte) (any, error)

type verb struct {
	name    string
	run     handler
	summary string
}

const urlKeys = "dataset, column, version, tag, SELECTOR"

var verbs = []verb{
	{"commit", decoded((*Service).Commit),
		"Publish staged uploads together, at most once. {dataset, uploads, mode, read_version, if_version, expect_rows}"},
	{"abort", decoded((*Service).Abort), "Give up uploads and free their files, unless they are committed. {dataset, uploads}"},
	{"list_uploads", decoded((*Service).ListUploads), "List the uploads that are staged. {dataset}"},
	{"list_external", decoded((*Service).ListExternal),
		"List a page of the objects under an allowed prefix of a bucket. {dataset, prefix, cursor}"},
	{"hash_external", decoded((*Service).HashExternal), "Give the SHA-256 of allowed external objects. {dataset, uris}"},
	{"signed_url", decoded((*Service).SignedURL),
		"Give expiring URLs that open blobs without a token. {" + urlKeys +
			", expires_in_seconds, exact, content_type, thumbnail, presign}"},
	{"public_url", decoded((*Service).PublicURL), "Give the public URLs of the objects that hold blobs. {" + urlKeys + "}"},
	{"object_url", decoded((*Service).ObjectURL), "Give the store addresses of the objects that hold blobs. {" + urlKeys + "}"},
	{"explain", parsed(ticket.Parse, (*Service).Explain),
		"Plan a read's payload requests without making them. The body is a ticket."},
	{"list_datasets", decoded((*Service).Datasets), "Name the datasets that the caller may read. {prefix, ignore_case}"},
	{"warm", parsed(ticket.Parse, (*Service).Warm),
		"Bring what a read needs into this replica's disk cache. The body is a ticket."},
	{"describe", decoded((*Service).Describe),
		"Give a version's rows, fragments, columns, primary key and indexes. {dataset, version, tag}"},
	{"list_versions", decoded((*Service).ListVersions),
		"Say what each version did, who made it and why, oldest first. {dataset, limit}"},
	{"delete", decoded((*Service).Delete),
		"Delete the selected rows. {dataset, indices | ids | addresses | filter, version, request}"},
	{"update", decoded((*Service).Update),
		"Set or add columns by SQL expressions. {dataset, set: {column: expression}, filter, request, message}"},
	{"compact", decoded((*Service).Compact),
		"Merge small fragments and drop deleted rows from them. {dataset, purge_deleted, request}"},
	{"cleanup", decoded((*Service).Cleanup),
		"Remove old versions, unused files and expired uploads. {dataset, older_than_seconds, keep_versions, dry_run}"},
	{"tag", decoded((*Service).Tag), "Name a version, and keep it from cleanup. {dataset, tag, version, request}"},
	{"untag", decoded((*Service).Untag), "Remove a tag. {dataset, tag, request}"},
	{"restore", decoded((*Service).Restore), "Make a new version with the content of an old one. {dataset, version, request}"},
	{"drop", decoded((*Service).Drop), "Delete a dataset with all its versions and uploads. {dataset, request}"},
	{"drop_columns", decoded((*Service).DropColumns), "Remove columns from the schema. {dataset, columns: [name], request}"},
	{"rename_columns", decoded((*Service).RenameColumns), "Rename columns. {dataset, columns: {old: new}, request}"},
	{"create_index", decoded((*Service).CreateIndex),
		"Build an index, or take in the rows that it lacks. {dataset, column, type, metric, name, message, request}"},
	{"drop_index", decoded((*Service).DropIndex), "Remove an index. {dataset, name, message, request}"},
	{"verify", decoded((*Service).Verify), "Check that a version's files and blobs exist and decode. {dataset, version, deep}"},
	{"server_info", decoded(func(s *Service, _ context.Context, _ auth.Caller, _ struct{}) (*wire.ServerInfo, error) {
		return s.ServerInfo(), nil
	}), "Give the server's version and limits. {}"},
}

type method[Request, Result any] = func(*Service, context.Context, auth.Caller, Request) (*Result, error)

// parsed adapts a method of a request to a function of its JSON.
func parsed[Request, Result any](parse func([]byte) (Request, error), run method[Request, Result]) handler {
	return func(s *Service, ctx context.Context, c auth.Caller, body []byte) (any, error) {
		request, err := parse(body)
		if err != nil {
			return nil, err
		}
		return run(s, ctx, c, request)
	}
}

func decoded[Request, Result any](run method[Request, Result]) handler {
	return parsed(func(body []byte) (request Request, err error) {
		err = wire.Decode(body, &request)
		return request, err
	}, run)
}

// List describes every action.
func (s *Service) List() []Description {
	descriptions := make([]Description, len(verbs))
	for i, verb := range verbs {
		descriptions[i] = Description{verb.name, verb.summary}
	}
	return descriptions
}

// Do runs an action on its JSON body, and returns its result for JSON.
func (s *Service) Do(ctx context.Context, c auth.Caller, name string, body []byte) (any, error) {
	var names []string
	for _, verb := range verbs {
		if verb.name == name {
			return verb.run(s, ctx, c, body)
		}
		names = append(names, verb.name)
	}
	return nil, wire.Errorf(wire.BadRequest, "there is no action %q%s", name, wire.Hint(name, names))
}
