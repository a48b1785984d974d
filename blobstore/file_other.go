//go:build !linux

package blobstore

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// These are the portable forms of what file_linux.go does in fewer system calls.

func (s *fileSource) readSome(buffers [][]byte, offset int64) (int, error) {
	n, err := s.file.ReadAt(buffers[0], offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// isLinked cannot be known here, so each read opens its files anew.
func (s *fileSource) isLinked() bool { return false }

func inode(fs.FileInfo) uint64 { return 0 }

func changeTime(stat fs.FileInfo) time.Time { return stat.ModTime() }

func syncData(file *os.File) error { return file.Sync() }

func startWriteBack(*os.File, int64, int64) {}

func readEntries(dir *os.File) ([]fs.DirEntry, error) { return dir.ReadDir(-1) }

func surelyHasNoSymlinks(string) bool { return false }

func openNoSymlinks(path string) (*os.File, error) { return openByWalking(path) }

func quickOpen(*os.File, string) *os.File { return nil }

func quickStat(*os.File, string) (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

func descriptorLimit() int { return 1024 }

func isShared(*os.File) bool { return true }
