package web

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/internal/web/jsonrows"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

const arrowType = "application/vnd.apache.arrow.stream"

// heldBackBytes of an answer wait in a buffer, so that an early failure still gets its own status.
const heldBackBytes = 64 << 10

// batches is the part of a running read that an answer needs.
type batches interface {
	Schema() *arrow.Schema
	Each(visit func(arrow.RecordBatch) error) error
}

// A rowFormat writes batches as the body of an answer.
type rowFormat interface {
	Write(arrow.RecordBatch) error
	Close() error
	// spoil ends a body that failed in a way that no parser takes for complete,
	// even behind a proxy that hides the dropped connection.
	spoil(cause string)
}

func (h *handler) serveRead(x *exchange) error {
	plan, err := x.readTicket()
	if err != nil {
		return err
	}
	contentType, err := negotiate(x.request.Header.Values("Accept"))
	if err != nil {
		return err
	}
	stream, err := h.Service.Read(x.request.Context(), x.caller, plan, scan.Options{})
	x.dataset = plan.Dataset
	if err != nil {
		return err
	}
	defer stream.Close()
	x.memory.Keep(plan.MemorySize())

	rowNumbers := []string{wire.RowID, wire.RowAddress}
	if plan.Payloads.Column != "" {
		rowNumbers = append(rowNumbers, "row_address")
	}
	return sendRows(x, stream, contentType, rowNumbers)
}

func (x *exchange) readTicket() (*ticket.Plan, error) {
	body, err := x.readBody()
	if err != nil {
		return nil, err
	}
	return ticket.Parse(body)
}

// negotiate picks the form that an Accept header likes best: JSON, if it does not care.
func negotiate(accept []string) (string, error) {
	named, anyType := map[string]float64{}, 0.0
	for offer := range strings.SplitSeq(cmp.Or(strings.Join(accept, ","), "*/*"), ",") {
		kind, parameters, _ := mime.ParseMediaType(offer)
		quality, err := strconv.ParseFloat(parameters["q"], 64)
		if err != nil {
			quality = 1
		}
		if kind == "*/*" || kind == "application/*" {
			anyType = quality
		}
		named[kind] = quality
	}
	liking := func(kind string) float64 {
		if quality, ok := named[kind]; ok {
			return quality
		}
		return anyType * 0.999 // a named type wins a tie
	}
	switch asJSON, asArrow := liking(jsonType), liking(arrowType); {
	case asArrow > asJSON:
		return arrowType, nil
	case asJSON > 0:
		return jsonType, nil
	}
	return "", refusal(http.StatusNotAcceptable, "Accept must allow %s or %s", jsonType, arrowType)
}

func sendRows(x *exchange, stream batches, contentType string, rowNumbers []string) error {
	x.Header().Set("Content-Type", contentType)
	out := bufio.NewWriterSize(x, heldBackBytes)
	var format rowFormat
	if contentType == arrowType {
		format = arrowFormat{ipc.NewWriter(out, ipc.WithSchema(stream.Schema())), out}
	} else {
		format = newJSONFormat(out, stream.Schema(), rowNumbers)
	}
	err := stream.Each(format.Write)
	if err == nil {
		err = format.Close()
	}
	if err != nil {
		if x.status != 0 {
			format.spoil(auth.Redact(wire.Describe(err)))
			x.flush(out)
		}
		return err
	}
	return out.Flush()
}

// flush pushes out what is buffered before the connection is dropped. Its own failure changes nothing.
func (x *exchange) flush(out *bufio.Writer) {
	if out.Flush() == nil {
		x.armWriteDeadline()
		_ = x.control.Flush()
	}
}

type arrowFormat struct {
	*ipc.Writer
	out *bufio.Writer
}

// spoil starts a message that is longer than what follows; Arrow readers accept a stream that just stops.
func (f arrowFormat) spoil(cause string) {
	prefix := binary.LittleEndian.AppendUint32([]byte{0xff, 0xff, 0xff, 0xff}, uint32(len(cause)/8*8+16))
	_, _ = f.out.Write(append(prefix, cause...))
}

type jsonFormat struct {
	*jsonrows.Writer
	out *bufio.Writer
}

func newJSONFormat(out *bufio.Writer, schema *arrow.Schema, rowNumbers []string) jsonFormat {
	version, _ := schema.Metadata().GetValue(wire.VersionKey)
	_, _ = out.WriteString(`{"version":` + cmp.Or(version, "null") + `,"rows":[` + "\n") // out keeps its error
	return jsonFormat{jsonrows.NewWriter(out, rowNumbers...), out}
}

func (f jsonFormat) Close() error {
	_, err := f.out.WriteString("\n]}\n")
	return err
}

func (f jsonFormat) spoil(cause string) { _, _ = f.out.WriteString("\n" + cause + "\n") }
