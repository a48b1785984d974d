// Package actions holds the verbs of lance-flight as typed methods, with one table from names to them. Flight and HTTP
// both call them, and nothing else.
package actions

import (
	"github.com/lance-flight/lance-flight/internal/dataset"
	"github.com/lance-flight/lance-flight/internal/links"
)

// Config is what a Service runs on.
type Config struct {
	Catalog *dataset.Catalog
	Minter  *links.Minter
	// FlightURL is the address of the Flight port, for server_info.
	FlightURL string
	// Cached is set if the server has a disk cache.
	Cached bool
	// Limits are this server's own, which server_info lists beside the protocol's.
	Limits map[string]int64
}

// Service answers calls. Every method checks the caller's grant before it looks at the store.
type Service struct {
	catalog   *dataset.Catalog
	minter    *links.Minter
	flightURL string
	cached    bool
	limits    map[string]int64
}

// New returns a service.
func New(config Config) *Service {
	return &Service{
		catalog: config.Catalog, minter: config.Minter, flightURL: config.FlightURL,
		cached: config.Cached, limits: config.Limits,
	}
}
