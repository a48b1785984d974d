package lance

import (
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"
)

// A dataset's folder ends in DatasetSuffix. The other names are relative to it.
const (
	DatasetSuffix   = ".lance"
	VersionsDir     = "_versions"
	VersionHintPath = VersionsDir + "/latest_version_hint.json"
	TransactionsDir = "_transactions"
	DeletionsDir    = "_deletions"
	IndexesDir      = "_indices"
	TagsDir         = "_refs/tags"
	BranchesDir     = "_refs/branches"
	ManagedBlobsDir = "_blobs"
	DataDir         = "data"
	DataFileSuffix  = ".lance"
)

// Naming is how a table names its manifests. A table must keep to one.
type Naming int

// The naming schemes.
const (
	// Descending names count down from 2^64-1, so that the newest lists first.
	Descending Naming = iota
	// Ascending names are the version itself.
	Ascending
)

const descendingDigits = 20

// ManifestPath returns the path of a version's manifest.
func (n Naming) ManifestPath(version uint64) string {
	if n == Ascending {
		return VersionsDir + "/" + strconv.FormatUint(version, 10) + ".manifest"
	}
	return fmt.Sprintf("%s/%020d.manifest", VersionsDir, math.MaxUint64-version)
}

// ParseManifestName reads the name of a file in VersionsDir. ok is false if it is not a version's manifest.
func ParseManifestName(name string) (version uint64, naming Naming, ok bool) {
	digits, isManifest := strings.CutSuffix(name, ".manifest")
	number, err := strconv.ParseUint(digits, 10, 64)
	if len(digits) == descendingDigits {
		return math.MaxUint64 - number, Descending, isManifest && err == nil
	}
	return number, Ascending, isManifest && err == nil
}

// SidecarDir returns the folder of a data file's sidecars, relative to whatever dataFile is relative to.
func SidecarDir(dataFile string) string { return strings.TrimSuffix(dataFile, path.Ext(dataFile)) }

// SidecarPath returns the path of one sidecar, likewise. Its name is the id in binary, lowest bit first.
func SidecarPath(dataFile string, id BlobID) string {
	var digits [32]byte
	for i := range digits {
		digits[i] = '0' + byte(id>>i&1)
	}
	return SidecarDir(dataFile) + "/" + string(digits[:]) + ".blob"
}

// Path returns the path of a fragment's deletion file.
func (d *DeletionFile) Path(fragment FragmentID) string {
	suffix := "arrow"
	if d.Bitmap {
		suffix = "bin"
	}
	return fmt.Sprintf("%s/%d-%d-%d.%s", DeletionsDir, fragment, d.ReadVersion, d.ID, suffix)
}

// IsInside reports whether a path that a manifest or descriptor gives stays inside the folder it is relative to.
func IsInside(relative string) bool {
	for part := range strings.SplitSeq(relative, "/") {
		if part == "" || part == "." || part == ".." || strings.ContainsRune(part, 0) {
			return false
		}
	}
	return true
}
