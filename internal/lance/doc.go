// Package lance is the Lance table format, without I/O.
//
//	NAME.lance/
//	  _versions/N.manifest          [index section] [transaction] manifest footer
//	  _transactions/READ-UUID.txn   what one version changed
//	  _deletions/FRAG-READ-ID.bin   deleted offsets of one fragment (or .arrow)
//	  _refs/tags/NAME.json          a name for a version
//	  data/STEM.lance               some columns of one fragment, and its inline blobs
//	  data/STEM/BITS.blob           its packed and dedicated blobs
//
// A manifest holds the schema and lists fragments; a fragment lists data files; a data file's entry maps field ids to
// the file's columns. Columns are found by field id, never by name or position.
//
// Decoded values keep the protobuf fields that this package does not know, and write them back. Values that came from a
// snapshot are shared between goroutines: clone before changing.
package lance
