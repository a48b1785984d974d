package history

// TakeChanged returns the datasets whose newest snapshot has been seen to change or go since the last call.
func (c *Cache) TakeChanged() (names []string) {
	for name := range c.changed.Range {
		c.changed.Delete(name)
		names = append(names, name.(string))
	}
	return names
}

func (h *History) noteChange() { h.cache.changed.Store(h.Name, true) }
