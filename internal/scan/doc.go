// Package scan runs a [ticket.Plan] on one version of a dataset, a [Table].
//
// A read is a pipeline of four steps, each bounded in memory:
//
//	source   the selected rows, as spans of fragments, in output order: all, a list, or those that pass a filter
//	slab     the next few MiB of those rows, decoded in parallel pieces, with their blobs located
//	batch    rows of a slab cut by bytes, with the extents of their payloads
//	record   a batch as Arrow, its payloads in the buffer that the scheduler read them into
//
// A new way to choose rows is a rowSource, and a case in Table.rows. The later steps do not know which one feeds them.
package scan
