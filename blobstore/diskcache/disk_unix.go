//go:build linux || darwin

package diskcache

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lockExclusively holds a lock until the file is closed or the process ends.
func lockExclusively(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errTaken
	}
	return err
}

func freeBytes(file *os.File) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Fstatfs(int(file.Fd()), &disk)
	return int64(disk.Bavail * uint64(disk.Bsize)), err
}
