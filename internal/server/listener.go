package server

import (
	"fmt"
	"net"
	"strconv"
)

// listen checks the address that it will really bind, since a name can resolve to anything.
func (c Config) listen(flag, address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if !resolved.IP.IsLoopback() && c.AuthFile == "" && !c.Insecure {
		return nil, fmt.Errorf("%s %s is beyond loopback, where anyone could read and drop every dataset; give --auth-file, or --insecure if that is meant", flag, address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

// reachableAddress is the address as it was given, with the port that was bound. Every interface becomes loopback.
func reachableAddress(given string, listener net.Listener) string {
	bound := listener.Addr().(*net.TCPAddr)
	host, _, err := net.SplitHostPort(given)
	if err != nil || bound.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.Itoa(bound.Port))
}
