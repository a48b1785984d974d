package server

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
)

// DefaultMemoryLimit is three quarters of the container's memory or half of the
// machine's, whichever is less. The rest is for the page cache and for neighbours.
func DefaultMemoryLimit() int64 {
	return min(cgroupMemory(os.DirFS("/"))/4*3, machineMemory()/2, debug.SetMemoryLimit(-1))
}

// assumedMachineMemory stands in where the system does not say.
const assumedMachineMemory = 8 << 30

// LimitRuntime makes the garbage collector keep the whole process within limit, until undo is called.
func LimitRuntime(limit int64) (undo func()) {
	// With a live heap of a few MiB, every batch would start a collection. This is never touched, so never resident.
	ballast := make([]byte, min(limit/32, 32<<20))
	// Below this the collector would run without pause, and the process would still not fit.
	const floor = 48 << 20
	previous := debug.SetMemoryLimit(-1)
	// The tenth is for the program's code, which the runtime does not count.
	debug.SetMemoryLimit(min(max(limit-limit/10, floor)+int64(len(ballast)), previous))
	return func() {
		debug.SetMemoryLimit(previous)
		runtime.KeepAlive(ballast)
	}
}

// cgroupMemory returns the lowest limit on this process's control group or any above it.
func cgroupMemory(root fs.FS) int64 {
	lowest := int64(math.MaxInt64)
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // Absent except on Linux.
	for membership := range strings.Lines(string(memberships)) {
		parts := strings.SplitN(strings.TrimSpace(membership), ":", 3)
		if len(parts) != 3 {
			continue
		}
		var mount, file string
		switch parts[1] {
		case "":
			mount, file = "sys/fs/cgroup", "memory.max"
		case "memory":
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		default:
			continue
		}
		// In a container the group's own folder is often the mount itself, which the walk up reaches too.
		for group := path.Join("/", parts[2]); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join(mount, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
				lowest = min(lowest, limit)
			}
			if group == "/" {
				break
			}
		}
	}
	return lowest
}
