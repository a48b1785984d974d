package media

import (
	"image"
	"math"
)

// The size of every film, in pixels. Both are whole numbers of macroblocks.
const (
	FilmWidth  = 576
	FilmHeight = 384
)

const (
	framesPerSecond = 24
	// orbitTilt is how much the orbits are flattened by being seen from the side.
	orbitTilt = 0.5
)

type planet struct {
	orbit, radius float64 // pixels
	start, speed  float64 // radians, and radians per second
	colour        rgb
}

// Film returns an MP4 of planets circling a star, with a key frame every second.
func Film(seed uint64, light Light, seconds int) []byte {
	random := newRandom(seed)
	var planets []planet
	for i, code := range []uint32{0xd9b38c, 0x5aa9e6, 0xe4694e, 0xf2d492, 0x8fd6c8} {
		orbit := 75 + 46*float64(i)
		planets = append(planets, planet{
			orbit:  orbit,
			radius: 6 + 9*random.Float64(),
			start:  2 * math.Pi * random.Float64(),
			speed:  1500 / math.Pow(orbit, 1.5),
			colour: hex(code),
		})
	}
	backdrop := starSystem(light, planets)
	backdrop.scatterStars(random, 220)

	frame := canvas{image.NewRGBA(backdrop.Rect)}
	encoder := newEncoder(FilmWidth, FilmHeight)
	frames := make([][]byte, seconds*framesPerSecond)
	for i := range frames {
		copy(frame.Pix, backdrop.Pix)
		for _, p := range planets {
			p.draw(frame, float64(i)/framesPerSecond)
		}
		frames[i] = encoder.encode(frame.RGBA, i%framesPerSecond == 0)
	}
	return mp4(encoder, frames)
}

// starSystem paints what does not move: the star, its glow and the orbits.
func starSystem(light Light, planets []planet) canvas {
	glow := gradient{light.ground.mix(rgb{}, 0.5), light.sky[0], light.sky[1], light.sky[2], light.sun}
	return paint(FilmWidth, FilmHeight, func(x, y int) rgb {
		dx, dy := float64(x-FilmWidth/2), float64(y-FilmHeight/2)
		colour := glow.at(math.Pow(22/(math.Hypot(dx, dy)+1), 1.1))
		fromStar := math.Hypot(dx, dy/orbitTilt)
		for _, p := range planets {
			colour = colour.mix(light.sky[2], 0.22*(1-math.Abs(fromStar-p.orbit)/1.6))
		}
		return colour
	})
}

func (p planet) draw(c canvas, seconds float64) {
	sin, cos := math.Sincos(p.start + p.speed*seconds)
	c.disc(FilmWidth/2+p.orbit*cos, FilmHeight/2+p.orbit*orbitTilt*sin, p.radius, func(dx, dy float64) rgb {
		awayFromStar := dx*cos + dy*sin
		return p.colour.mix(rgb{}, 0.3+0.5*awayFromStar)
	})
}
