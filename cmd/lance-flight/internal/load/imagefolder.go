package load

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/internal/mediatype"
)

// MediaFolders are the formats of Hugging Face's folders of media. Each takes the others' files if it finds none.
var MediaFolders = []string{"imagefolder", "videofolder", "audiofolder"}

// otherMedia holds, by kind, the extensions that Hugging Face takes beside those with a media type of that kind.
var otherMedia = map[string][]string{
	"image": strings.Fields(`apng blp bufr bw cur dcx dds dib emf eps fit fits flc fli ftc ftu gbr grib icb icns ico iim
		im j2c j2k jfif jp2 jpc jpe jpf jpx msp pbm pcd pcx pgm pnm ppm ps psd pxr ras rgb rgba sgi tga vda vst wmf xbm
		xpm`),
	"audio": strings.Fields(`3g2 3gp asf au avi avr caf f4v flv htk ircam m4v mat4 mat5 mkv mov mp4 mpc2k mpg mxf nist
		nut ogm paf pvf raw rf64 sd2 sds svx voc w64 wavex webm wma wmv wve xi`),
}

func isOfKind(name, kind string) bool {
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(name), "."))
	return strings.HasPrefix(mediatype.OfName(name), kind+"/") || slices.Contains(otherMedia[kind], extension)
}

func isMetadata(file foundFile) bool {
	return slices.Contains([]string{"metadata.jsonl", "metadata.csv", "metadata.parquet"}, filepath.Base(file.path))
}

// mediaFolder is a folder that is read as Hugging Face's imagefolder, audiofolder and videofolder read it.
type mediaFolder struct {
	*walk
	// kind is image, audio or video.
	kind            string
	media, metadata []foundFile
	// splits holds those of the media and the metadata files, by name.
	splits map[string]string
}

// readMediaFolders makes a row of each line of the metadata files or, without any, of each image, sound or video.
func (p *Plan) readMediaFolders(ctx context.Context, sources []string) error {
	if len(sources) == 0 {
		return nil
	}
	w, err := p.walkSources(ctx, sources)
	if err != nil {
		return err
	}
	f := mediaFolder{walk: w, metadata: filesWhere(w.files, isMetadata)}
	f.chooseKind()
	var names []string
	for _, file := range slices.Concat(f.media, f.metadata) {
		names = append(names, w.nameOf(file.path))
	}
	if f.splits, err = hubSplits(w.root, names); err != nil {
		return fmt.Errorf("%s: %w", sources[0], err)
	}
	traits, err := w.labelTraits(len(sources) > 1)
	if err != nil {
		return err
	}
	if len(f.metadata) > 0 {
		return f.readMetadata(ctx, traits)
	}
	return f.addMedia(sources[0], traits)
}

func filesWhere(files []foundFile, wanted func(foundFile) bool) []foundFile {
	return slices.DeleteFunc(slices.Clone(files), func(file foundFile) bool { return !wanted(file) })
}

func (f *mediaFolder) chooseKind() {
	asked := strings.TrimSuffix(f.plan.options.Format, "folder")
	for _, f.kind = range []string{asked, "image", "video", "audio"} {
		f.media = filesWhere(f.files, func(file foundFile) bool { return isOfKind(file.path, f.kind) })
		if len(f.media) > 0 {
			return
		}
	}
	f.kind = asked
}

// blobColumn is named for the kind, unless the user or the dataset has another name for it.
func (f *mediaFolder) blobColumn() (string, error) {
	p := f.plan
	if p.options.Column == "" && (p.target == nil || p.wantsBlob(f.kind)) {
		return f.kind, nil
	}
	return p.blobColumn()
}

func (f *mediaFolder) splitOf(path string) string { return f.splits[f.nameOf(path)] }

func (f *mediaFolder) hasSplit(file foundFile) bool { return f.splitOf(file.path) != "" }

// passOver notes files that are left out, and keeps a sync from removing their rows.
func (f *mediaFolder) passOver(files []foundFile, why string) {
	for _, file := range files {
		f.plan.passedOver[plainName(f.nameOf(file.path))] = true
	}
	if len(files) > 0 {
		f.plan.note("passed over files that %s: %d, such as %s; --format files takes every file",
			why, len(files), files[0].path)
	}
}

// inSplits returns the files that are in a split, or all if none is.
func (f *mediaFolder) inSplits(files []foundFile) []foundFile {
	if !slices.ContainsFunc(files, f.hasSplit) {
		return files
	}
	f.passOver(filesWhere(files, func(file foundFile) bool { return !f.hasSplit(file) }), "are in none of the splits")
	return filesWhere(files, f.hasSplit)
}

func (f *mediaFolder) addMedia(source string, traits []fileTrait) error {
	if len(f.media) == 0 {
		return fmt.Errorf("%s: no images, audio, video or metadata.jsonl; --format files takes every file", source)
	}
	f.passOver(filesWhere(f.files, func(file foundFile) bool { return !isOfKind(file.path, f.kind) }), "are no "+f.kind)
	f.files = f.inSplits(f.media)
	if len(traits) == 0 && f.hasClasses() {
		traits = append(traits, fileTrait{labelColumn, func(path string) string { return folderAbove(path, 1) }})
	}
	if f.hasSplit(f.files[0]) {
		traits = append(traits, fileTrait{splitColumn, f.splitOf})
	}
	blob, err := f.blobColumn()
	if err != nil {
		return err
	}
	return f.plan.addFiles(source, f.walk, blob, traits)
}

// hasClasses reports whether the files lie at one depth, in folders of several names that are not just the splits.
func (f *mediaFolder) hasClasses() bool {
	labels, depths, classes := map[string]bool{}, map[int]bool{}, false
	for _, file := range f.files {
		label, depth := folderAbove(file.path, 1), strings.Count(f.nameOf(file.path), "/")
		labels[label] = true
		depths[depth] = true
		classes = classes || (depth > 0 && splitNamed(label) == "")
	}
	if classes && len(depths) > 1 {
		f.plan.note("the files lie at different depths, so their folders give no label; --label-from-dir does")
	}
	// A later put may bring one class alone.
	return classes && len(depths) == 1 && (len(labels) > 1 || !f.plan.Adds(labelColumn))
}
