package server

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

var seedRequests = map[string][]string{
	"read": {
		`{"op":"read_blobs","dataset":"a","column":"b","indices":[2,0],"ranges":[[1,2],[0,1]],"chunk_bytes":1,"columns":["id"]}`,
		`{"op":"read_blobs","dataset":"a","column":"b","addresses":["1"],"on_error":"null","preserve_order":false,"max_gap_bytes":0,"io_buffer_size":9}`,
		`{"op":"scan","dataset":"a","version":1,"filter":"id > 1 OR tags[1] LIKE 'x%'","limit":2,"offset":1,"blobs":"source","max_endpoints":2}`,
		`{"op":"scan","dataset":"a","ids":[0,2],"blobs":"urls","with_row_id":true,"portable":true,"batch_bytes":1}`,
	},
	"put": {
		`{"dataset":"a","upload":"v","commit":true,"expect_rows":3,"max_rows_per_file":1,"max_bytes_per_file":9}`,
		`{"dataset":"a","mode":"merge","on":"id","commit":true,"bases":{"x":"file:///x"}}`,
		`{"op":"put_blob","dataset":"a","upload":"w","expect_bytes":3}`,
	},
	"commit":         {`{"dataset":"a","uploads":["u"],"mode":"append","read_version":1,"if_version":1,"expect_rows":3}`},
	"abort":          {`{"dataset":"a","uploads":["u","u"]}`},
	"signed_url":     {`{"dataset":"a","column":"b","indices":[0,1],"expires_in_seconds":60,"exact":true,"content_type":"image/png"}`},
	"object_url":     {`{"dataset":"a","column":"b","filter":"id = 1"}`},
	"explain":        {`{"op":"scan","dataset":"a","blobs":"bytes","target_request_bytes":2,"max_concurrency":1}`},
	"delete":         {`{"dataset":"a","version":1,"indices":[0]}`},
	"compact":        {`{"dataset":"a","purge_deleted":true}`},
	"cleanup":        {`{"dataset":"a","older_than_seconds":0,"keep_versions":1,"dry_run":false}`},
	"tag":            {`{"dataset":"a","tag":"t","version":1}`},
	"restore":        {`{"dataset":"a","version":1}`},
	"drop_columns":   {`{"dataset":"a","columns":["tags"]}`},
	"rename_columns": {`{"dataset":"a","columns":{"id":"key"}}`},
	"verify":         {`{"dataset":"a","deep":true}`},
}

func FuzzRequests(f *testing.F) {
	for verb, bodies := range seedRequests {
		for _, body := range bodies {
			f.Add(verb, []byte(body))
		}
	}
	f.Fuzz(requireAnswered)
}

// Random bytes seldom stay JSON, so this gives every key the values that arithmetic and paths go wrong on.
func TestEveryKeyTakesExtremeValues(t *testing.T) {
	const most, mostSigned = "18446744073709551615", "9223372036854775807"
	numbers := []string{"0", "4294967296", mostSigned, most, "-1"}
	texts := []string{`""`, `"../b"`, `"b.data"`, `"id"`, `"\u0000"`}
	lists := []string{`[]`, `[null]`, `["b", "b"]`, "[" + most + ", " + mostSigned + "]", "[[" + most + ", 2], [1, " + mostSigned + "]]"}
	for verb, bodies := range seedRequests {
		for _, body := range bodies {
			var request map[string]json.RawMessage
			require.NoError(t, json.Unmarshal([]byte(body), &request))
			for key, usual := range request {
				values, known := map[byte][]string{'"': texts, '[': lists, '{': {`{"id": ""}`, `{"b": "id"}`}}[usual[0]]
				if !known {
					values = numbers
				}
				if key == "op" || key == "dataset" || usual[0] == 't' || usual[0] == 'f' {
					values = []string{"null"}
				}
				for _, value := range values {
					changed := maps.Clone(request)
					changed[key] = json.RawMessage(value)
					encoded, err := json.Marshal(changed)
					require.NoError(t, err)
					requireAnswered(t, verb, encoded)
				}
			}
		}
	}
}

// requireAnswered sends a request to a new dataset in memory. A refusal needs a reason, and no budget may stay held.
func requireAnswered(t *testing.T, verb string, body []byte) {
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "b", Type: arrow.BinaryTypes.Binary, Nullable: true},
		{Name: "tags", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true},
	}, nil), strings.NewReader(`[{"id": 1, "b": "YWJj", "tags": ["x"]}, {"id": 2}, {"id": 3, "b": "ZGVmZw=="}]`))
	require.NoError(t, err)
	s := &Server{config: Config{MemoryLimit: 1 << 30, PublicURL: "http://127.0.0.1"}.withDefaults(), metrics: prometheus.NewRegistry()}
	defer s.close()
	core, err := s.openService(t.Context())
	require.NoError(t, err)
	require.NoError(t, put(t.Context(), core.service, []byte(`{"dataset":"a","blob_columns":["b"],"commit":true}`), rows))
	require.NoError(t, put(t.Context(), core.service, []byte(`{"dataset":"a","upload":"u"}`), rows))

	switch verb {
	case "read":
		err = read(t.Context(), core.service, body)
	case "put":
		err = put(t.Context(), core.service, body, rows)
	default:
		var answer actions.Answer
		answer, err = core.service.Answer(t.Context(), auth.Anyone(), verb, body)
		if err == nil {
			answer.Close()
		}
	}
	if err != nil {
		require.NotContains(t, []wire.Reason{wire.Internal, wire.Corrupt}, wire.Classify(err).Reason, "%s %s: %v", verb, body, err)
	}
	require.Zero(t, core.budget.Used(), "%s %s", verb, body)
}

func put(ctx context.Context, service *actions.Service, body []byte, rows arrow.RecordBatch) error {
	command, err := wire.ParsePut(body)
	if err != nil {
		return err
	}
	batches, err := array.NewRecordReader(rows.Schema(), []arrow.RecordBatch{rows})
	if err != nil {
		return err
	}
	defer batches.Release()
	_, err = service.Put(ctx, auth.Anyone(), command, batches)
	return err
}

func read(ctx context.Context, service *actions.Service, body []byte) error {
	request, err := ticket.Parse(body)
	if err != nil {
		return err
	}
	if _, err := service.Split(ctx, auth.Anyone(), request); err != nil {
		return err
	}
	stream, err := service.Read(ctx, auth.Anyone(), request, scan.Options{})
	if err != nil {
		return err
	}
	defer stream.Close()
	return stream.Each(func(batch arrow.RecordBatch) error {
		for _, column := range batch.Columns() {
			if err := array.ValidateFull(column); err != nil {
				return err
			}
		}
		return nil
	})
}
