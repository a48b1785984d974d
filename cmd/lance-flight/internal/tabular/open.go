package tabular

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
	if head, _ := content.Peek(2); begins(head, "\x1f\x8b") {
		expanded, err := gzip.NewReader(content)
		if err != nil {
			return fmt.Errorf("gzip: %w", err)
		}
		content = bufio.NewReader(expanded)
		inPlace = false
	}
	head, err := content.Peek(headBytes)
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
