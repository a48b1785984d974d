package tabular

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
)

const (
	windowBytes = 64 << 10
	// maxRowBytes keeps a quote that never closes from filling the memory.
	maxRowBytes = 256 << 20
)

// text is a file as UTF-8, in the spool.
type text struct {
	*io.SectionReader
	// first is the first byte that is not a space.
	first               byte
	hasQuote, hasReturn bool
	// fault is why a window could not be extended before the end.
	fault error
}

func (t *Table) spoolText(ctx context.Context, content *bufio.Reader) (*text, error) {
	head, _ := content.Peek(headBytes)
	decoder, err := newTextDecoder(head, t.options.Encoding)
	if err != nil {
		return nil, err
	}
	result := new(text)
	result.SectionReader, err = t.spool.Add(func(w io.Writer) error {
		for piece, err := range decoder.pieces(content) {
			if err == nil {
				_, err = io.WriteString(w, result.admit(piece))
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && result.first == 0 {
		return nil, errEmpty
	}
	return result, err
}

// admit returns the next piece of the text as it is to be read.
func (t *text) admit(piece string) string {
	// Files that were joined have a mark at the start of each, and DOS tools end theirs with Ctrl-Z.
	piece = strings.TrimRight(strings.ReplaceAll(piece, "\n\ufeff", "\n"), "\x1a")
	if t.first == 0 {
		piece = strings.TrimLeft(piece, "\ufeff")
		if trimmed := strings.TrimSpace(piece); trimmed != "" {
			t.first = trimmed[0]
		}
	}
	t.hasQuote = t.hasQuote || strings.Contains(piece, `"`)
	t.hasReturn = t.hasReturn || strings.Contains(piece, "\r")
	return piece
}

// window is a place in a text, and some of what follows. A copy reads on from the same place.
type window struct {
	text *text
	rest string
	// end is the offset of what follows rest.
	end int64
}

// extend adds to rest, and reports whether it could.
func (w *window) extend() bool {
	size := min(int64(max(windowBytes, len(w.rest))), w.text.Size()-w.end)
	if size == 0 {
		return false
	}
	if len(w.rest) >= maxRowBytes {
		w.text.fault = fmt.Errorf("a row is longer than %d MiB, or a quote or a brace in it never closes: %s",
			maxRowBytes>>20, excerpt(w.rest))
		return false
	}
	more := make([]byte, size)
	if _, err := w.text.ReadAt(more, w.end); err != nil {
		w.text.fault = err
		return false
	}
	w.rest += string(more)
	w.end += size
	return true
}

// release keeps the place, and lets go of the text that was read.
func (w *window) release() {
	w.end -= int64(len(w.rest))
	w.rest = ""
}
