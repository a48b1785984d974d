package tabular

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/compression"
)

// headBytes is how much of a file tells its format.
const headBytes = 32

var errEmpty = errors.New("the file is empty")

// open finds the file's format, and what it shows of its columns.
func (s *Shard) open(ctx context.Context) error {
	file, err := openFile(s.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content, inPlace := bufio.NewReader(file), s.Path != "-" && info.Mode().IsRegular()
	head, _ := content.Peek(headBytes)
	if decode := compression.DecoderOf(head); decode != nil {
		expanded, err := decode(content)
		if err != nil {
			return damaged(err)
		}
		content = bufio.NewReader(expansion{expanded})
		inPlace = false
	}
	head, err = content.Peek(headBytes)
	switch format := cmp.Or(s.table.options.Format, FormatOf(s.Path)); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case begins(head, "PK\x03\x04", "\xd0\xcf\x11\xe0"):
		return errors.New("this is a spreadsheet's workbook or a zip archive; save it as CSV")
	case begins(head, "version https://git-lfs."):
		return errors.New("this is a Git LFS pointer, and not the file itself; fetch that with git lfs pull")
	case format != Parquet && !isParquet(head):
		return s.openText(ctx, content, format)
	case inPlace:
		return s.openParquet(nil)
	}
	copied, err := s.table.spool.Add(func(w io.Writer) error {
		_, err := content.WriteTo(w)
		return err
	})
	if err != nil {
		return err
	}
	return s.openParquet(copied)
}

// expansion says what the faults of a decoder mean.
type expansion struct{ io.Reader }

func (e expansion) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

func damaged(err error) error {
	return fmt.Errorf("it was cut short or is damaged (%w); fetch it again", err)
}

func openFile(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(path)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return nil, failure.Err
	}
	return file, err
}
