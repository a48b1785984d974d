// Package spool keeps what is too large for memory in the temporary folder.
package spool

import (
	"bufio"
	"fmt"
	"io"
	"os"
)

// File is a temporary file that grows by sections. The zero value is empty, and takes no space until it is added to.
// Its sections may be read concurrently.
type File struct {
	file   *os.File
	writer *bufio.Writer
}

// Add appends what write writes, and returns that section.
func (f *File) Add(write func(io.Writer) error) (*io.SectionReader, error) {
	if f.file == nil {
		file, err := os.CreateTemp("", "lance-flight-*")
		if err != nil {
			return nil, Advise(err)
		}
		_ = os.Remove(file.Name()) // Where an open file can be removed, not even a kill leaves it behind.
		f.file = file
		f.writer = bufio.NewWriterSize(advisingWriter{file}, 64<<10)
	}
	start, err := f.flush()
	if err != nil {
		return nil, err
	}
	if err := write(f.writer); err != nil {
		return nil, err
	}
	end, err := f.flush()
	return io.NewSectionReader(f.file, start, end-start), err
}

func (f *File) flush() (size int64, err error) {
	if err := f.writer.Flush(); err != nil {
		return 0, err
	}
	return f.file.Seek(0, io.SeekCurrent)
}

// ReadAt reads from anywhere in the sections.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// Close removes the file.
func (f *File) Close() {
	if f.file != nil {
		_ = f.file.Close()
		_ = os.Remove(f.file.Name())
	}
}

type advisingWriter struct{ file *os.File }

func (w advisingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	return n, Advise(err)
}

// Advise gives a fault of the temporary folder its remedy. It returns nil for nil.
func Advise(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; set TMPDIR to a folder with room", err)
}
