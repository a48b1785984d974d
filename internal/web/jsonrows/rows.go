// Package jsonrows writes Arrow batches as JSON objects, one for each row.
package jsonrows

import (
	"bufio"

	"github.com/apache/arrow-go/v18/arrow"
)

// A Writer streams the elements of one JSON array. Its caller writes the brackets.
type Writer struct {
	out     *bufio.Writer
	quoted  []string
	started bool
}

// NewWriter returns a Writer that gives the integers of the quoted columns as
// strings, which JavaScript cannot round.
func NewWriter(out *bufio.Writer, quoted ...string) *Writer {
	return &Writer{out: out, quoted: quoted}
}

// Write appends the rows of a batch.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	object := objectEncoder(batch.Schema().Fields(), batch.Column, w.quoted)
	out := output{to: w.out}
	for row := range int(batch.NumRows()) {
		if w.started {
			out.text(",\n")
		}
		w.started = true
		object(out, row)
	}
	_, err := w.out.Write(nil)
	return err
}

// ForPython returns a function that writes one row of a batch as a document. NaN and the infinities are bare, as
// Python's json module reads and writes them.
func ForPython(batch arrow.RecordBatch) func(out *bufio.Writer, row int) {
	object := objectEncoder(batch.Schema().Fields(), batch.Column, nil)
	return func(out *bufio.Writer, row int) { object(output{to: out, bareWords: true}, row) }
}
