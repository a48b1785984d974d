package export

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// cardName is where Hugging Face finds a dataset card's header alone. Unlike a README, it does not trip the readers
// that take every file of a folder. It is written as JSON, which is YAML.
const cardName = ".huggingface.yaml"

type object = map[string]any

func featureOf(field arrow.Field) json.RawMessage {
	feature, _ := field.Metadata.GetValue(wire.FeatureKey)
	if !json.Valid([]byte(feature)) {
		return nil
	}
	return json.RawMessage(feature)
}

// member returns a value of a JSON object, or nil.
func member(document json.RawMessage, key string) json.RawMessage {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(document, &members) // Anything else has none.
	return members[key]
}

func typeOf(feature json.RawMessage) (name string) {
	_ = json.Unmarshal(member(feature, "_type"), &name) // The feature of a struct has none.
	return name
}

// classNames returns those of a ClassLabel, or nil.
func classNames(feature json.RawMessage) (names []string) {
	if typeOf(feature) != "ClassLabel" || json.Unmarshal(member(feature, "names"), &names) != nil {
		return nil
	}
	return names
}

// featureInside returns the part of a list's or a struct's feature that is for a child, or nil.
func featureInside(feature json.RawMessage, parent arrow.DataType, child arrow.Field) json.RawMessage {
	if !tabular.IsList(parent) {
		return member(feature, child.Name)
	}
	var items []json.RawMessage
	if json.Unmarshal(feature, &items) == nil && len(items) == 1 {
		return items[0]
	}
	return member(feature, "feature")
}

// mediaFeature returns the feature of a column's blobs as structs of bytes and path, or nil if nothing decodes them.
func (c *blobColumn) mediaFeature() json.RawMessage {
	switch {
	case typeOf(c.feature) != "":
		return c.feature
	case c.kind == "":
		return nil
	}
	return fmt.Appendf(nil, `{"_type":"%s%s"}`, strings.ToUpper(c.kind[:1]), c.kind[1:])
}

// hubMetadata returns the schema metadata from which Hugging Face takes the features of a table's columns. ofBlobs
// gives that of a blob column, or nil.
func (j *job) hubMetadata(fields []arrow.Field, ofBlobs func(*blobColumn) json.RawMessage) (string, error) {
	rest := j.blobs
	var describe func(own, field arrow.Field, known json.RawMessage) json.RawMessage
	describe = func(own, field arrow.Field, known json.RawMessage) json.RawMessage {
		if tabular.IsBlob(own) {
			known = ofBlobs(rest[0])
			rest = rest[1:]
			own = field
		}
		if known != nil && !tabular.HoldsBlob(own) {
			return known
		}
		var parts []string
		for i, child := range tabular.Children(field.Type) {
			ownChild := child
			if tabular.HoldsBlob(own) {
				ownChild = tabular.Children(own.Type)[i]
			}
			part := describe(ownChild, child, featureInside(known, field.Type, ownChild))
			if tabular.IsList(field.Type) {
				return listFeature(field.Type, part)
			}
			name, _ := json.Marshal(child.Name)
			parts = append(parts, fmt.Sprintf("%s:%s", name, part))
		}
		if field.Type.ID() == arrow.STRUCT { // Its fields must stay in order.
			return fmt.Appendf(nil, "{%s}", strings.Join(parts, ","))
		}
		return fmt.Appendf(nil, `{"dtype":%q,"_type":"Value"}`, dtypeOf(field.Type))
	}
	features := object{}
	for i, own := range j.schema.Fields() {
		if known := featureOf(own); known != nil || tabular.HoldsBlob(own) {
			features[fields[i].Name] = describe(own, fields[i], known)
		}
	}
	document, err := json.Marshal(object{"info": object{"features": features}})
	return string(document), err
}

func listFeature(kind arrow.DataType, item json.RawMessage) json.RawMessage {
	switch kind := kind.(type) {
	case *arrow.LargeListType:
		return fmt.Appendf(nil, `{"feature":%s,"_type":"LargeList"}`, item)
	case *arrow.FixedSizeListType:
		return fmt.Appendf(nil, `{"feature":%s,"length":%d,"_type":"List"}`, item, kind.Len())
	}
	return fmt.Appendf(nil, `{"feature":%s,"_type":"List"}`, item)
}

// dtypeOf spells a type without children as Hugging Face does.
func dtypeOf(kind arrow.DataType) string {
	if decimal, ok := kind.(arrow.DecimalType); ok {
		return fmt.Sprintf("decimal%d(%d, %d)", decimal.BitWidth(), decimal.GetPrecision(), decimal.GetScale())
	}
	return strings.Replace(kind.String(), "utf8", "string", 1)
}

// jsonFeature describes, as a dataset card does, the values that a field has in a sample's JSON.
func jsonFeature(field arrow.Field, known json.RawMessage) object {
	var children []object
	kind := shown(field).Type
	for _, child := range tabular.Children(kind) {
		children = append(children, jsonFeature(child, featureInside(known, kind, child)))
	}
	feature := object{"name": field.Name}
	switch id := kind.ID(); {
	case id == arrow.STRUCT:
		feature["struct"] = children
	case tabular.IsList(kind):
		delete(children[0], "name")
		feature["list"] = children[0]
	case arrow.IsInteger(id) && classNames(known) != nil:
		feature["dtype"] = object{"class_label": object{"names": classNames(known)}}
	case id == arrow.DURATION:
		feature["dtype"] = "int64"
	case arrow.IsInteger(id), arrow.IsFloating(id), id == arrow.BOOL:
		feature["dtype"] = dtypeOf(kind)
	default:
		feature["dtype"] = "string"
	}
	return feature
}
