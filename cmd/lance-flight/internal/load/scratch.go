package load

import (
	"os"
	"sync"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/spool"
)

// scratch is the temporary folder into which archives are expanded. It is made when it is first needed.
type scratch struct {
	mu   sync.Mutex
	path string
}

// create makes a file whose name ends in suffix.
func (s *scratch) create(suffix string) (file *os.File, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.path == "" {
		s.path, err = os.MkdirTemp("", "lance-flight-")
	}
	if err == nil {
		file, err = os.CreateTemp(s.path, "*"+suffix)
	}
	return file, spool.Advise(err)
}

func (s *scratch) remove() {
	if s.path != "" {
		_ = os.RemoveAll(s.path)
	}
}
