package server

import (
	"io/fs"
	"math"
	"os"
	"path"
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

// LimitRuntime makes the garbage collector keep the whole process within limit.
func LimitRuntime(limit int64) {
	// The runtime does not count the program's code, or threads' stacks.
	debug.SetMemoryLimit(min(limit-limit/10, debug.SetMemoryLimit(-1)))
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
