package tabular

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

// MediaType is how Hugging Face stores an image, a sound, a video or a PDF.
var MediaType = arrow.StructOf(
	arrow.Field{Name: "bytes", Type: arrow.BinaryTypes.Binary, Nullable: true},
	arrow.Field{Name: "path", Type: arrow.BinaryTypes.String, Nullable: true},
)

// IsMedia reports whether a type is a struct of a file's bytes and its path.
func IsMedia(kind arrow.DataType) bool {
	fields, ok := kind.(*arrow.StructType)
	if !ok || fields.NumFields() != 2 {
		return false
	}
	bytes, hasBytes := fields.FieldByName("bytes")
	path, hasPath := fields.FieldByName("path")
	return hasBytes && hasPath &&
		(IsBytes(bytes.Type) || bytes.Type.ID() == arrow.NULL) && (IsText(path.Type) || path.Type.ID() == arrow.NULL)
}

// featuresIn returns, from Hugging Face's schema metadata, the features that say more than a column's type does.
func featuresIn(metadata string) map[string]json.RawMessage {
	var document struct {
		Info struct{ Features map[string]json.RawMessage }
	}
	_ = json.Unmarshal([]byte(metadata), &document) // Most files have none.
	maps.DeleteFunc(document.Info.Features, func(_ string, feature json.RawMessage) bool {
		return !slices.ContainsFunc(partsOf(feature), func(part map[string]any) bool {
			return !slices.Contains([]any{"Value", "List", "LargeList", "Sequence"}, part["_type"])
		})
	})
	return document.Info.Features
}

func withFeature(field arrow.Field, feature json.RawMessage) arrow.Field {
	if feature != nil {
		pairs := field.Metadata.ToMap()
		pairs[wire.FeatureKey] = string(feature)
		field.Metadata = arrow.MetadataFrom(pairs)
	}
	return field
}

// partsOf returns a feature and those inside it, in an order that their names decide.
func partsOf(feature []byte) (parts []map[string]any) {
	var visit func(value any)
	visit = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				visit(item)
			}
		case map[string]any:
			if _, isFeature := value["_type"].(string); isFeature {
				parts = append(parts, value)
			}
			for _, key := range slices.Sorted(maps.Keys(value)) {
				visit(value[key])
			}
		}
	}
	var root any
	_ = json.Unmarshal(feature, &root) // What is not JSON has no parts.
	visit(root)
	return parts
}

// classesOf returns the names of each ClassLabel in a column, as JSON.
func classesOf(field arrow.Field) (classes []string) {
	feature, _ := field.Metadata.GetValue(wire.FeatureKey)
	for _, part := range partsOf([]byte(feature)) {
		if part["_type"] == "ClassLabel" {
			classes = append(classes, jsonText(part["names"]))
		}
	}
	return classes
}

// SameClasses reports whether two columns have the same class names, or one has none.
func SameClasses(a, b arrow.Field) bool {
	first, second := classesOf(a), classesOf(b)
	return first == nil || second == nil || slices.Equal(first, second)
}
