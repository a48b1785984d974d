package thumbnail

import (
	"bytes"
	"context"
	"image"
	"image/color/palette"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/budget"
)

// samples returns images of noise, which take the most to decode and to encode.
func samples(t *testing.T, width, height int) map[string][]byte {
	t.Helper()
	bounds := image.Rect(0, 0, width, height)
	shallow, deep, paletted := image.NewNRGBA(bounds), image.NewNRGBA64(bounds), image.NewPaletted(bounds, palette.Plan9)
	for _, pixels := range [][]byte{shallow.Pix, deep.Pix, paletted.Pix} {
		_, _ = rand.NewChaCha8([32]byte{}).Read(pixels)
	}
	var photo, drawing, deepDrawing, frame bytes.Buffer
	require.NoError(t, jpeg.Encode(&photo, shallow, nil))
	require.NoError(t, png.Encode(&drawing, shallow))
	require.NoError(t, png.Encode(&deepDrawing, deep))
	require.NoError(t, gif.Encode(&frame, paletted, nil))
	return map[string][]byte{
		"jpeg": photo.Bytes(), "png": drawing.Bytes(), "png16": deepDrawing.Bytes(), "gif": frame.Bytes(),
	}
}

func requestFor(key string, data []byte) Request {
	read := func(_ context.Context, n int64) ([]byte, error) { return data[:n], nil }
	return Request{Key: key, Square: 16, Length: int64(len(data)), Read: read}
}

func TestDecodingKeepsToItsEstimate(t *testing.T) {
	for name, data := range samples(t, 900, 700) {
		header, err := readHeader(data)
		require.NoError(t, err)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err = header.decode(data)
		runtime.ReadMemStats(&after)
		require.NoError(t, err)
		const decoderBytes = 256 << 10
		require.Less(t, int64(after.TotalAlloc-before.TotalAlloc), header.decodeBytes+decoderBytes, name)
	}
}

func TestNoiseFitsATile(t *testing.T) {
	for _, name := range []string{"jpeg", "gif"} {
		data := samples(t, tileSquare, tileSquare)[name]
		header, err := readHeader(data)
		require.NoError(t, err)
		made, err := header.render(data, tileSquare)
		require.NoError(t, err)
		require.LessOrEqual(t, len(made.Data), tileBytes, name)
	}
}

func TestAPanicIsADamagedImage(t *testing.T) {
	broken := header{format: format{decode: func([]byte) (image.Image, error) { panic("out of range") }}}
	_, err := broken.render(nil, 16)
	require.ErrorContains(t, err, "out of range")
}

func TestAnImageThatOutgrowsTheBudgetIsNotRead(t *testing.T) {
	request := requestFor("a", samples(t, 400, 400)["png"])
	read := request.Read
	request.Read = func(ctx context.Context, n int64) ([]byte, error) {
		require.Less(t, n, request.Length)
		return read(ctx, n)
	}
	made, err := NewMaker(budget.New(1<<20, nil), nil).Get(t.Context(), request)
	require.NoError(t, err)
	require.Nil(t, made)
}

func TestAnAbandonedRequestIsLeftToTheNext(t *testing.T) {
	data := samples(t, 40, 40)["jpeg"]
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(256<<20, nil)
		maker := NewMaker(memory, nil)
		for maker.decoding.TryAcquire(t.Context()) {
		}
		finished := make(chan string, 4)
		start := func(ctx context.Context, name, key string) {
			go func() {
				if made, _ := maker.Get(ctx, requestFor(key, data)); made == nil {
					name += " has none"
				}
				finished <- name
			}()
			synctest.Wait()
		}
		abandoned, abandon := context.WithCancel(t.Context())
		start(abandoned, "first", "a")
		start(t.Context(), "second", "a")
		start(t.Context(), "third", "b")
		abandon()
		require.Equal(t, "first has none", <-finished)
		synctest.Wait()
		_, made := maker.cache.Get("a")
		require.False(t, made)

		maker.decoding.Release(t.Context())
		require.ElementsMatch(t, []string{"third", "second"}, []string{<-finished, <-finished})
		require.Zero(t, memory.Used())
	})
}
