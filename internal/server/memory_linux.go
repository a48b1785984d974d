package server

import "golang.org/x/sys/unix"

func machineMemory() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return assumedMachineMemory
	}
	return int64(info.Totalram) * int64(info.Unit)
}
