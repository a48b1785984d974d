package actions

import (
	"context"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/links"
)

// An Answer is the JSON of an action's result. The caller closes it once that is sent.
type Answer interface {
	// Parts are to be sent end to end.
	Parts() [][]byte
	Close()
}

type smallAnswer []byte

func (a smallAnswer) Parts() [][]byte { return [][]byte{a} }
func (smallAnswer) Close()            {}

// Answer runs an action on its JSON body.
func (s *Service) Answer(ctx context.Context, c auth.Caller, name string, body []byte) (Answer, error) {
	result, err := s.Do(ctx, c, name, body)
	if err != nil {
		return nil, err
	}
	if urls, ok := result.(*links.URLs); ok {
		return urls, nil
	}
	encoded, err := links.JSON(result)
	return smallAnswer(encoded), err
}
