//go:build !linux

package server

func machineMemory() int64 { return assumedMachineMemory }
