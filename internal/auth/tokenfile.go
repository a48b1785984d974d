package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/lance-flight/lance-flight/wire"
)

// File is the JSON of an auth file.
type File struct {
	Tokens []Entry `json:"tokens"`
}

// Entry describes one token, without revealing it.
type Entry struct {
	Name   string            `json:"name"`
	SHA256 string            `json:"sha256"`
	Grants map[string]string `json:"grants"`
}

type digest = [sha256.Size]byte

// NewToken makes a random token and the entry that admits it. Grants map a scope to a level's name.
func NewToken(name string, grants map[string]string) (string, Entry, error) {
	token := "lf_" + rand.Text()
	sum := sha256.Sum256([]byte(token))
	entry := Entry{Name: name, SHA256: hex.EncodeToString(sum[:]), Grants: grants}
	_, _, err := entry.parse()
	return token, entry, err
}

// ParseFile reads and checks an auth file.
func ParseFile(data []byte) (File, error) {
	file, _, err := parseFile(data)
	return file, err
}

func parseFile(data []byte) (File, map[digest]Caller, error) {
	var file File
	if err := wire.Decode(data, &file); err != nil {
		// What the decoder found may be a token, pasted where it does not belong.
		problem, _, _ := strings.Cut(wire.Classify(err).Message, ", found ")
		problem, _, _ = strings.Cut(problem, ", not ")
		return File{}, nil, errors.New(problem)
	}
	// An editor that truncates before it writes must not revoke every token meanwhile.
	if file.Tokens == nil {
		return File{}, nil, errors.New(`"tokens" is required`)
	}
	callers := make(map[digest]Caller, len(file.Tokens))
	for _, entry := range file.Tokens {
		sum, caller, err := entry.parse()
		if err != nil {
			return File{}, nil, err
		}
		if twin, taken := callers[sum]; taken {
			return File{}, nil, fmt.Errorf("tokens %q and %q have the same sha256", twin.Name, entry.Name)
		}
		callers[sum] = caller
	}
	return file, callers, nil
}

func (e Entry) parse() (digest, Caller, error) {
	if e.Name == "" {
		return digest{}, Caller{}, errors.New(`a token has no "name"`)
	}
	// The value stays out of the error: the usual mistake is to paste the token itself.
	sum, err := hex.DecodeString(e.SHA256)
	if err != nil || len(sum) != sha256.Size {
		return digest{}, Caller{}, fmt.Errorf(`token %q: "sha256" must be the 64 hex digits of the token's SHA-256`, e.Name)
	}
	caller := Caller{Name: e.Name, Grants: make(Grants, len(e.Grants))}
	for scope, name := range e.Grants {
		if scope != everything && wire.CheckDatasetName(strings.TrimSuffix(scope, "/")) != nil {
			return digest{}, Caller{}, fmt.Errorf(`token %q: grant %q is not a dataset, a subtree ending in "/", or "*"`, e.Name, scope)
		}
		if caller.Grants[scope], err = parseLevel(name); err != nil {
			return digest{}, Caller{}, fmt.Errorf("token %q: grant %q: %w", e.Name, scope, err)
		}
	}
	return digest(sum), caller, nil
}
