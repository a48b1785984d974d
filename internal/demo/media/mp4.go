package media

import (
	"encoding/binary"
	"slices"
)

// fixedOne is 1.0 as a 16.16 fixed-point number.
const fixedOne = 1 << 16

// mp4 wraps encoded frames as one video track. The index comes first, so that a
// player can start and seek without fetching the whole file.
func mp4(e *encoder, frames [][]byte) []byte {
	var data []byte
	for _, frame := range frames {
		data = append(append(data, words(len(frame))...), frame...)
	}
	brand := box("ftyp", []byte("isom"), words(0), []byte("isomavc1mp41"))
	const boxHeader = 8
	dataAt := len(brand) + len(movie(e, frames, 0)) + boxHeader
	return slices.Concat(brand, movie(e, frames, dataAt), box("mdat", data))
}

// movie builds the index. Its unit of time is one frame.
func movie(e *encoder, frames [][]byte, dataAt int) []byte {
	const (
		track, enabledInMovie = 1, 3
		fullVolume            = 1 << 24
		undeterminedLanguage  = 0x55c4 << 16
		selfContained         = 1
	)
	identity := words(fixedOne, 0, 0, 0, fixedOne, 0, 0, 0, 1<<30)
	return box("moov",
		box("mvhd", words(0, 0, 0, framesPerSecond, len(frames), fixedOne, fullVolume, 0, 0), identity,
			make([]byte, 24), words(track+1)),
		box("trak",
			box("tkhd", words(enabledInMovie, 0, 0, track, 0, len(frames), 0, 0, 0, 0), identity,
				words(e.width*fixedOne, e.height*fixedOne)),
			box("mdia",
				box("mdhd", words(0, 0, 0, framesPerSecond, len(frames), undeterminedLanguage)),
				box("hdlr", words(0, 0), []byte("vide"), make([]byte, 13)),
				box("minf",
					box("vmhd", words(1, 0, 0)),
					box("dinf", box("dref", words(0, 1), box("url ", words(selfContained)))),
					sampleTable(e, frames, dataAt)))))
}

func sampleTable(e *encoder, frames [][]byte, dataAt int) []byte {
	var sizes, keyFrames []int
	for i, frame := range frames {
		sizes = append(sizes, 4+len(frame))
		if frame[0] == unitKeyFrame {
			keyFrames = append(keyFrames, i+1)
		}
	}
	return box("stbl",
		box("stsd", words(0, 1), codecDescription(e)),
		box("stts", words(0, 1, len(frames), 1)),
		box("stss", words(0, len(keyFrames)), words(keyFrames...)),
		box("stsc", words(0, 1, 1, len(frames), 1)),
		box("stsz", words(0, 0, len(frames)), words(sizes...)),
		box("stco", words(0, 1, dataAt)))
}

func codecDescription(e *encoder) []byte {
	const dotsPerInch, fourByteLengths, oneSequenceSet = 72 * fixedOne, 0xff, 0xe1
	sequence, picture := e.sequenceParameters(), e.pictureParameters()
	return box("avc1",
		words(0, 1, 0, 0, 0, 0, e.width<<16|e.height, dotsPerInch, dotsPerInch, 0),
		[]byte{0, 1},              // frames in a sample
		make([]byte, 32),          // compressor name
		[]byte{0, 24, 0xff, 0xff}, // colour depth, no colour table
		box("avcC",
			[]byte{1, baselineProfile, profileConstraints, level41, fourByteLengths},
			[]byte{oneSequenceSet, 0, byte(len(sequence))}, sequence,
			[]byte{1, 0, byte(len(picture))}, picture))
}

func box(kind string, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat(words(8+len(body)), []byte(kind), body)
}

func words(values ...int) []byte {
	var out []byte
	for _, value := range values {
		out = binary.BigEndian.AppendUint32(out, uint32(value))
	}
	return out
}
