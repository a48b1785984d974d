// Package ipcguard decodes Arrow IPC messages that come from outside.
//
// Arrow's own reader believes a message's counts and offsets, and a few hundred
// bytes can make it exhaust the heap or the stack, which no recover catches.
// So it never sees these bytes. This package reads the flatbuffers itself and
// hands out arrays only after it has checked that:
//
//   - every table, vector and string lies inside the header, and sharing them
//     does not multiply the header's size;
//   - the schema is within the limits on nesting and columns;
//   - every buffer lies inside the body and is long enough for its rows;
//   - offsets, views, run ends and dictionary indices stay in bounds, and text
//     is UTF-8;
//   - the batch fits one message after decompression, and also once its
//     dictionaries, views and runs are spelled out.
//
// Uncompressed arrays are slices of the message body. Extension types stay as
// their storage type, with their name in the field's metadata.
package ipcguard
