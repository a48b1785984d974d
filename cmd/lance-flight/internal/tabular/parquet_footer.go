package tabular

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/thrift/lib/go/thrift"
)

var errEncrypted = errors.New("it is encrypted")

func remedyFor(err error) string {
	const rewrite = "write it again with pyarrow.parquet: write_table(read_table(OLD%s), NEW)"
	switch {
	case errors.Is(err, errEncrypted):
		return fmt.Sprintf(rewrite, ", decryption_properties=KEYS")
	case strings.Contains(err.Error(), "MAP keys"): // pyarrow refuses these too.
		return "write it again with DuckDB: COPY (FROM 'OLD') TO 'NEW'"
	case strings.Contains(err.Error(), "no support for reading"):
		return "write it again with pyarrow.parquet: write_table(read_table(OLD), NEW, store_schema=False)"
	case strings.Contains(err.Error(), "INT96"):
		return fmt.Sprintf(rewrite, ", coerce_int96_timestamp_unit='us'")
	}
	return "if it is not damaged, " + fmt.Sprintf(rewrite, "")
}

// readFooter reads a file's metadata, and respells what the library would refuse or misread in its schema.
func readFooter(content io.ReaderAt, size int64) (*metadata.FileMetaData, error) {
	encoded, err := footerBytes(content, size)
	if err != nil {
		return nil, err
	}
	var raw metadata.FileMetaData
	allocate(&raw.FileMetaData)
	buffer := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(encoded)}
	limits := &thrift.TConfiguration{MaxMessageSize: int32(len(encoded))}
	protocol := thrift.NewTCompactProtocolConf(buffer, limits)
	if err := raw.Read(context.Background(), protocol); err != nil {
		return nil, err
	}
	if raw.IsSetEncryptionAlgorithm() {
		return nil, errEncrypted
	}
	respellTypes(&raw)
	respellLists(&raw)
	buffer.Reset()
	if err := raw.Write(context.Background(), protocol); err != nil {
		return nil, err
	}
	footer, err := metadata.NewFileMetaData(buffer.Bytes(), nil)
	if err != nil {
		return nil, err
	}
	footer.SetSourceFileSize(size)
	return footer, checkChunks(footer)
}

// allocate makes a value of a type that the library does not export.
func allocate[T any](pointer **T) { *pointer = new(T) }

func footerBytes(content io.ReaderAt, size int64) ([]byte, error) {
	var tail [8]byte
	_, err := content.ReadAt(tail[:], size-int64(len(tail)))
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	switch magic := string(tail[4:]); {
	case magic == "PARE":
		return nil, errEncrypted
	case err != nil, magic != "PAR1", length+int64(len(tail)) > size:
		return nil, errors.New("it has no footer, so it may have been cut short")
	}
	encoded := make([]byte, length)
	_, err = content.ReadAt(encoded, size-int64(len(tail))-length)
	return encoded, err
}

func checkChunks(footer *metadata.FileMetaData) error {
	for _, group := range footer.RowGroups {
		whole := len(group.Columns) == footer.Schema.NumColumns() && group.NumRows >= 0
		for _, chunk := range group.Columns {
			whole = whole && chunk.MetaData != nil
		}
		if !whole {
			return errors.New("a row group does not have the schema's columns")
		}
	}
	return nil
}

// assign sets one of the library's enumerations, whose types it does not export.
func assign[T ~int64](pointer **T, value int64) { *pointer = new(T(value)) }

// respellTypes has a logical type that is too new read as what it is stored as, and JSON as text.
func respellTypes(footer *metadata.FileMetaData) {
	for _, node := range footer.FileMetaData.Schema {
		logical := node.LogicalType
		if logical != nil && logical.CountSetFieldsLogicalType() == 0 {
			node.LogicalType = nil
		}
		converted := schema.ConvertedType(node.GetConvertedType())
		if converted == schema.ConvertedTypes.JSON || (logical != nil && logical.IsSetJSON()) {
			node.LogicalType = nil
			assign(&node.ConvertedType, int64(schema.ConvertedTypes.UTF8))
		}
	}
}

// respellLists gives a third level to the lists whose repeated group is itself the item, where the library would take
// it for a mere wrapper or a struct. A required group adds no level to the pages.
func respellLists(footer *metadata.FileMetaData) {
	nodes := footer.FileMetaData.Schema
	for i := 0; i+2 < len(nodes); i++ {
		list, group, first := nodes[i], nodes[i+1], nodes[i+2]
		isList := schema.ConvertedType(list.GetConvertedType()) == schema.ConvertedTypes.List ||
			(list.LogicalType != nil && list.LogicalType.IsSetLIST())
		repeats := parquet.Repetition(group.GetRepetitionType()) == parquet.Repetitions.Repeated &&
			parquet.Repetition(first.GetRepetitionType()) == parquet.Repetitions.Repeated
		if !isList || !repeats || group.GetNumChildren() != 1 {
			continue
		}
		wrapper := *group
		wrapper.Name = "list"
		wrapper.ConvertedType, wrapper.LogicalType = nil, nil
		assign(&group.RepetitionType, int64(parquet.Repetitions.Required))
		nodes = slices.Insert(nodes, i+1, &wrapper)
	}
	footer.FileMetaData.Schema = nodes
}
