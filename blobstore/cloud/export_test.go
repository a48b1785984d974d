package cloud

import "github.com/lance-flight/lance-flight/blobstore"

// SetCopyPartBytes lets a test reach a copy in parts with a small object.
func SetCopyPartBytes(store *blobstore.Store, n int64) { store.Driver().(*driver).copyPartBytes = n }
