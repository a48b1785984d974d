package client

import "time"

// Shrink makes blobs of some kilobytes take the ways that those of hundreds of megabytes do.
func (c *Client) Shrink(piece, row int64, message int) { c.sizes = sizes{piece, row, message} }

// BeatEvery sets how often a put shows that it is alive.
func (c *Client) BeatEvery(interval time.Duration) { c.heartbeat = interval }
