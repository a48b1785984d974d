package blobstore

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxVectors is the kernel's IOV_MAX.
const maxVectors = 1024

// readSome reads into the first buffers with one system call.
func (s *fileSource) readSome(buffers [][]byte, offset int64) (int, error) {
	var n int
	var err error
	if len(buffers) == 1 {
		n, err = unix.Pread(s.fd, buffers[0], offset)
	} else {
		n, err = unix.Preadv(s.fd, buffers[:min(len(buffers), maxVectors)], offset)
	}
	return max(n, 0), err
}

func (s *fileSource) isLinked() bool {
	var stat unix.Stat_t
	return unix.Fstat(s.fd, &stat) == nil && stat.Nlink > 0
}

func inode(stat fs.FileInfo) uint64 { return stat.Sys().(*syscall.Stat_t).Ino }

// changeTime is the inode's, which unlike the modification time nobody can set back.
func changeTime(stat fs.FileInfo) time.Time {
	return time.Unix(stat.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// syncData makes a file's bytes and length durable.
func syncData(file *os.File) error {
	for {
		if err := unix.Fdatasync(int(file.Fd())); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// startWriteBack sends a range to the disk without waiting for it. Errors come
// again from syncData.
func startWriteBack(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// readEntries lists a directory's names and types. It goes through a second
// descriptor because a file from os.Root stats every entry.
func readEntries(dir *os.File) ([]fs.DirEntry, error) {
	fd, err := unix.FcntlInt(dir.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	plain := os.NewFile(uintptr(fd), dir.Name())
	defer plain.Close()
	return plain.ReadDir(-1)
}

func openat2NoSymlinks(dir int, path string, flags, resolve uint64) (int, error) {
	how := unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: resolve | unix.RESOLVE_NO_SYMLINKS}
	for {
		if fd, err := unix.Openat2(dir, path, &how); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// surelyHasNoSymlinks is a quick test, which may say false of a path that has none.
func surelyHasNoSymlinks(path string) bool {
	fd, err := openat2NoSymlinks(unix.AT_FDCWD, path, unix.O_PATH, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == nil || errors.Is(err, unix.ENOENT)
}

// openNoSymlinks opens an absolute path for reading, or fails with ELOOP if any
// part of it is a symlink.
func openNoSymlinks(path string) (*os.File, error) {
	fd, err := openat2NoSymlinks(unix.AT_FDCWD, path, uint64(readFlags), 0)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return openByWalking(path) // an old kernel, or a sandbox that hides openat2
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// quickOpen opens a file beneath dir for reading in one system call, where os.Root
// takes two for each folder. It returns nil on any symlink or failure.
func quickOpen(dir *os.File, key string) *os.File {
	fd, err := openat2NoSymlinks(int(dir.Fd()), key, uint64(readFlags), unix.RESOLVE_BENEATH)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), key)
}

// quickStat is to os.Root's Stat what quickOpen is to its Open. It fails on any symlink.
func quickStat(dir *os.File, key string) (fs.FileInfo, error) {
	fd, err := openat2NoSymlinks(int(dir.Fd()), key, unix.O_PATH, unix.RESOLVE_BENEATH)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), key)
	defer file.Close()
	return file.Stat()
}

// descriptorLimit is how many files the process may have open.
func descriptorLimit() int {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<20))
}

// zfsMagic is ZFS's type in statfs, which the kernel's headers lack.
const zfsMagic = 0x2fc12fc1

// isShared reports whether other machines may change the file system that holds dir.
func isShared(dir *os.File) bool {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(dir.Fd()), &stat) != nil {
		return true
	}
	switch uint32(stat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return false
	}
	return true
}
