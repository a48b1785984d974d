package client

// Shrink makes blobs of some kilobytes take the ways that those of hundreds of megabytes do.
func (c *Client) Shrink(piece, row int64, message int) { c.sizes = sizes{piece, row, message} }
