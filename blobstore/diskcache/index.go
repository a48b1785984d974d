package diskcache

import (
	"container/list"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
)

// What the index spends, with the slack of slices and maps.
const (
	pieceMemory   = 48
	objectMemory  = 288
	segmentMemory = 512
)

// dataset is what is cached of one dataset's files, and of the external objects that it refers to.
type dataset struct {
	folder   string
	objects  map[name]*object
	segments list.List           // of *segment, the least recently used first
	tails    map[string]*segment // by group: where its next piece goes
	bytes    int64

	lastRead       time.Time
	missedWhenRead int64
	credit         int64
	// What was fetched before this server last deleted a file, or a version, may be deleted bytes.
	lostFile, lostVersion time.Time
}

// object is one content of a name.
type object struct {
	name
	stamp  string // empty if the name is write-once
	since  time.Time
	seed   uint64
	pieces pieces
	links  []link
}

// link is an object's number in a segment that names it.
type link struct {
	segment *segment
	number  uint32
}

func (c *Cache) dataset(folder string) *dataset {
	d := c.datasets[folder]
	if d == nil {
		d = &dataset{folder: strings.Clone(folder), objects: map[name]*object{}, tails: map[string]*segment{}}
		c.datasets[d.folder] = d
	}
	return d
}

func (d *dataset) object(n name) *object {
	if d == nil {
		return nil
	}
	return d.objects[n]
}

// numberIn returns false if the segment does not name the object.
func (o *object) numberIn(s *segment) (uint32, bool) {
	if o != nil {
		for _, l := range slices.Backward(o.links) {
			if l.segment == s {
				return l.number, true
			}
		}
	}
	return 0, false
}

func (c *Cache) addSegment(d *dataset, id uint64) *segment {
	s := &segment{id: id, folder: c.folder, dataset: d}
	s.element = d.segments.PushBack(s)
	c.charge(s, segmentMemory)
	return s
}

func (c *Cache) addObject(s *segment, r objectRecord) *object {
	o := s.dataset.objects[r.name]
	if o == nil {
		o = &object{name: r.name, stamp: r.stamp, since: r.since, seed: xxh3.HashString(r.store + r.key + r.stamp)}
		s.dataset.objects[r.name] = o
	}
	o.links = append(o.links, link{s, uint32(len(s.objects))})
	s.objects = append(s.objects, o)
	c.charge(s, int64(objectMemory+len(r.key)+len(r.stamp)))
	return o
}

// addPiece enters the piece that follows the segment's last.
func (c *Cache) addPiece(s *segment, o *object, offset, length int64) {
	o.pieces = o.pieces.with(piece{s, offset, uint32(length), uint32(s.dataBytes)})
	s.dataBytes += storedBytes(length)
	c.charge(s, pieceMemory)
}

// charge accounts for more memory, and for the size that the segment's files have now.
func (c *Cache) charge(s *segment, memory int64) {
	more := usage{diskBytes(s.dataBytes) + diskBytes(s.indexBytes) - s.used.disk, memory}
	s.used = s.used.plus(more)
	s.dataset.bytes += more.disk
	c.use(c.used.plus(more))
}

// drop takes segments out of the index, and deletes their files.
func (c *Cache) drop(segments ...*segment) {
	c.unindex(segments)
	for _, s := range segments {
		if err := s.remove(); err != nil {
			c.report(err)
		}
	}
}

func (c *Cache) unindex(segments []*segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	affected := map[*object]*dataset{}
	for _, s := range segments {
		if s.isDropped() {
			continue
		}
		d := s.dataset
		d.segments.Remove(s.element)
		s.element = nil
		s.seal()
		d.bytes -= s.used.disk
		c.use(c.used.minus(s.used))
		for _, o := range s.objects {
			affected[o] = d
		}
	}
	for o, d := range affected {
		o.pieces = o.pieces.withoutDropped()
		o.links = slices.DeleteFunc(o.links, func(l link) bool { return l.segment.isDropped() })
		if len(o.links) == 0 {
			delete(d.objects, o.name)
		}
	}
}

// segments returns those of every dataset.
func (c *Cache) segments() (all []*segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.datasets {
		for e := d.segments.Front(); e != nil; e = e.Next() {
			all = append(all, e.Value.(*segment))
		}
	}
	return all
}
