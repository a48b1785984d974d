package ipcguard

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/wire"
)

// Slots of the DictionaryBatch table.
const dictionaryID, dictionaryData, dictionaryIsDelta = 0, 1, 2

// dictionary holds the values that the columns with one dictionary id refer to.
type dictionary struct {
	column *column
	values arrow.Array // nil until the first arrive
	bytes  int64
}

func (d *dictionary) replace(values arrow.Array, bytes int64) {
	if d.values != nil {
		d.values.Release()
	}
	d.values, d.bytes = values, bytes
}

// current returns the values so far. A column that is all null may come before any.
func (d *dictionary) current() arrow.Array {
	if d.values == nil {
		builder := array.NewBuilder(memory.DefaultAllocator, d.column.Type)
		defer builder.Release()
		d.values = builder.NewArray()
	}
	return d.values
}

func (r *Reader) readDictionary(m message) error {
	id := m.header.integer(dictionaryID, 8, 0)
	d, ok := r.dictionaries[id]
	if !ok {
		return malformed("no column uses dictionary %d", id)
	}
	loaded, err := r.load(m.header.table(dictionaryData), m.body, []*column{d.column}, 0)
	if err != nil {
		return err
	}
	defer loaded.release()

	values, bytes := loaded.columns[0], loaded.bytes
	extends := m.header.flag(dictionaryIsDelta) && d.values != nil && d.values.Len() > 0
	if extends {
		bytes += d.bytes
	}
	if r.dictionaryBytes += bytes - d.bytes; r.dictionaryBytes > wire.MaxMessageBytes {
		return wire.Errorf(wire.TooLarge, "column %q: the stream's dictionaries pass the limit of %d bytes", d.column.path(), wire.MaxMessageBytes)
	}
	if !extends {
		values.Retain()
	} else if values, err = array.Concatenate([]arrow.Array{d.values, values}, memory.DefaultAllocator); err != nil {
		return d.column.fault("its dictionary cannot be extended: %v", err)
	}
	d.replace(values, bytes)
	return nil
}
