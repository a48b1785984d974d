package load

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/export"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/shard"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// readExports takes the sources that an export wrote, with the columns that their dataset had. It returns the others.
func (p *Plan) readExports(ctx context.Context, sources []string) (others []string, err error) {
	var parts []*export.Part
	for _, source := range sources {
		own, err := p.partsOf(source)
		if err != nil {
			return nil, err
		}
		if own == nil {
			others = append(others, source)
		}
		parts = append(parts, own...)
	}
	export.Sort(parts)
	var embedded payloadFile
	defer embedded.close()
	seen := map[string]bool{}
	for _, part := range parts {
		path, err := realPath(part.Path)
		if err == nil && !seen[path] {
			seen[path] = true
			err = p.addExported(ctx, part, &embedded)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", part.Path, err)
		}
	}
	return others, nil
}

// partsOf returns nil unless all of a source is as an export wrote it, and no option asks for other columns.
func (p *Plan) partsOf(source string) (parts []*export.Part, err error) {
	o := &p.options
	asked := o.Format
	if slices.Contains(MediaFolders, asked) {
		asked = export.ImageFolder
	}
	files, format, err := export.Find(source, asked)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	reshapes := o.Column != "" || o.PathColumn != "" || o.NoBlobs || o.LabelFromDir || o.Merging ||
		len(o.Put.BlobColumns) > 0 || len(o.Table.Types) > 0
	for i := 0; i < len(files) && len(parts) == i && !reshapes; i++ {
		part, err := export.Open(files[i], format)
		switch {
		case errors.Is(err, export.ErrChanged):
			p.note("%s: %v, so it is read as any other tar is", files[i], err)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", files[i], err)
		case part != nil:
			parts = append(parts, part)
		}
	}
	if len(parts) == len(files) {
		return parts, nil
	}
	if asked == "" && files[0] != source {
		return nil, fmt.Errorf("%s is an export, but its files were changed or the flags ask for other columns; "+
			"--format %s reads it as any other such folder", source, format)
	}
	if len(parts) > 0 {
		p.note("%s has files that no export wrote, such as %s, so it is read as any other folder is",
			source, files[len(parts)])
	}
	return nil, nil
}

func (p *Plan) addExported(ctx context.Context, part *export.Part, embedded *payloadFile) error {
	for _, field := range part.Schema.Fields() {
		if err := p.checkClasses(field); err != nil {
			return err
		}
	}
	p.metadata = new(part.Schema.Metadata())
	var done int
	return part.Read(ctx, func(columns []export.Column) error {
		first, rows := done, columns[0].Values.Len()
		done += rows
		s := &sheet{source: part.Path, listed: true, exported: true}
		s.place = func(row int) string { return fmt.Sprint("row ", first+row+1) }
		for i, field := range part.Schema.Fields() {
			contents := make([]content, len(columns[i].Blobs))
			for k, blob := range columns[i].Blobs {
				var err error
				if contents[k], err = p.exportedContent(blob, embedded); err != nil {
					return err
				}
			}
			column := sheetColumn{field: field, values: columns[i].Values}
			if tabular.IsBlob(field) {
				column = sheetColumn{field: field, contents: contents}
			} else if len(contents) > 0 {
				column.items = contents
			}
			s.columns = append(s.columns, column)
		}
		s.name, s.key = keyOfExport(part.Schema)
		return p.shelveSheet(s, rows)
	})
}

// keyOfExport knows rows as the folder or the tars that they came from would.
func keyOfExport(schema *arrow.Schema) (name string, key wire.Key) {
	isText := func(column string) bool {
		fields, found := schema.FieldsByName(column)
		return found && fields[0].Type.ID() == arrow.STRING
	}
	switch {
	case isText(usualKey):
		return usualKey, wire.Key{usualKey}
	case isText(shard.KeyColumn) && isText(shard.NameColumn):
		return shard.NameColumn, wire.Key{shard.KeyColumn, shard.NameColumn}
	}
	return "", nil
}

func (p *Plan) exportedContent(blob *export.Blob, embedded *payloadFile) (content, error) {
	switch {
	case blob == nil:
		return content{}, nil
	case blob.File == "":
		return embedded.add(&p.scratch, blob.Data)
	}
	c := content{file: blob.File, offset: blob.Offset, size: blob.Size, member: blob.Member}
	if !p.options.Reference {
		return c, nil
	}
	var err error
	c.file, err = realPath(c.file)
	return c.referenced(), err
}

func (p *Plan) checkClasses(field arrow.Field) error {
	if stored, _ := p.targetField(field.Name); !tabular.SameClasses(field, stored) {
		return fmt.Errorf("column %q has other class names than in %q, so its numbers mean other classes; "+
			"put it into another dataset", field.Name, p.dataset.Name())
	}
	return nil
}
