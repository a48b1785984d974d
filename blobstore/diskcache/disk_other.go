//go:build !linux && !darwin

package diskcache

import (
	"errors"
	"os"
)

func lockExclusively(*os.File) error { return errors.ErrUnsupported }

func freeBytes(*os.File) (int64, error) { return 0, errors.ErrUnsupported }
