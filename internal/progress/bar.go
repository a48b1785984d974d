// Package progress draws a progress bar on a terminal.
package progress

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const redrawEvery = 100 * time.Millisecond

// Bar counts rows and bytes from any goroutine. A nil Bar does nothing.
type Bar struct {
	label                 string
	totalRows, totalBytes int64
	rows, bytes           atomic.Int64
	// skipped bytes were done by an earlier run, so they say nothing about the rate.
	skipped atomic.Int64
	started time.Time
	stop    func()
}

// Start draws a bar on out until Finish, or returns nil if out is no terminal. A total that is not known is 0.
func Start(out *os.File, label string, totalRows, totalBytes int64) *Bar {
	if !term.IsTerminal(int(out.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	bar := &Bar{label: label, totalRows: totalRows, totalBytes: totalBytes, started: time.Now()}
	finished, drawn := make(chan struct{}), make(chan struct{})
	bar.stop = sync.OnceFunc(func() {
		close(finished)
		<-drawn
	})
	draw := func() {
		width, _, err := term.GetSize(int(out.Fd()))
		if err != nil || width == 0 {
			width = 80
		}
		_, _ = fmt.Fprintf(out, "\r%s\x1b[K", bar.line(width-1, time.Since(bar.started)))
	}
	go func() {
		defer close(drawn)
		for draw(); ; draw() {
			select {
			case <-finished:
				draw()
				_, _ = fmt.Fprintln(out)
				return
			case <-time.After(redrawEvery):
			}
		}
	}()
	return bar
}

// Add counts work that was done or, with negative numbers, undone.
func (b *Bar) Add(rows, bytes int64) {
	if b != nil {
		b.rows.Add(rows)
		b.bytes.Add(bytes)
	}
}

// Skip counts work that an earlier run did.
func (b *Bar) Skip(rows, bytes int64) {
	if b != nil {
		b.Add(rows, bytes)
		b.skipped.Add(bytes)
	}
}

// Finish draws the bar a last time and ends its line.
func (b *Bar) Finish() {
	if b != nil {
		b.stop()
	}
}

func (b *Bar) line(width int, elapsed time.Duration) string {
	rows, bytes := b.rows.Load(), b.bytes.Load()
	line, count := b.label, fmt.Sprint(rows)
	done, total := rows, b.totalRows
	if b.totalBytes > 0 {
		done, total = bytes, b.totalBytes
	}
	if total > 0 {
		const cells = 20
		share := min(max(float64(done)/float64(total), 0), 1)
		line += fmt.Sprintf(" [%-*s] %3d%%", cells, strings.Repeat("=", int(share*cells)), int(share*100))
		count += fmt.Sprint("/", b.totalRows)
	}
	line += fmt.Sprintf("  %s rows", count)
	if moved := bytes - b.skipped.Load(); moved > 0 && elapsed > 0 {
		rate := float64(moved) / elapsed.Seconds()
		line += fmt.Sprintf("  %s  %s/s", Bytes(uint64(bytes)), Bytes(uint64(rate)))
		if left := b.totalBytes - bytes; left > 0 {
			line += fmt.Sprintf("  %s left", time.Duration(float64(left)/rate)*time.Second)
		}
	}
	return line[:min(len(line), width)]
}

// Bytes spells a size for people, as in 1.5 MiB.
func Bytes(size uint64) string {
	if size < 1024 {
		return fmt.Sprint(size, " B")
	}
	scaled, unit := float64(size)/1024, 0
	for ; scaled >= 1023.95; unit++ {
		scaled /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", scaled, "KMGTPE"[unit])
}
