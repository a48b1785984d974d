package load

import (
	"os"
	"sync"
)

// scratch is the temporary folder into which archives are expanded. It is made when it is first needed.
type scratch struct {
	mu   sync.Mutex
	path string
}

func (s *scratch) folder() (path string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.path == "" {
		s.path, err = os.MkdirTemp("", "lance-flight-")
	}
	return s.path, err
}

func (s *scratch) remove() {
	if s.path != "" {
		_ = os.RemoveAll(s.path)
	}
}
