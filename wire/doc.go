// Package wire is the vocabulary of the lance-flight protocol: the JSON of put commands, tickets, action bodies and
// results, the reasons that errors start with, and the strict decoder that reads requests.
package wire
