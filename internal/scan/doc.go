// Package scan reads one version of a dataset into Arrow batches.
//
// A read is a pipeline of four steps, each bounded in memory:
//
//	cursor   the selected rows, as spans of fragments, in output order; a filter is evaluated here
//	slab     the next few MiB of those rows, decoded, with their blobs located
//	batch    rows of a slab cut by bytes, with the extents of their payloads
//	record   a batch as Arrow, its payloads in the buffer that the scheduler read them into
package scan
