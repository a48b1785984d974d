package flightserver

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// endpointLifetime tells clients that they may repeat a DoGet. A ticket really
// holds for as long as its version is kept.
const endpointLifetime = 24 * time.Hour

// planOf reads a command as a ticket, and a path as a scan of that whole dataset.
func (c *call) planOf(descriptor *flight.FlightDescriptor) (plan *ticket.Plan, err error) {
	switch descriptor.GetType() {
	case flight.DescriptorCMD:
		plan, err = ticket.Parse(descriptor.GetCmd())
	case flight.DescriptorPATH:
		plan = &ticket.Plan{At: wire.At{Dataset: strings.Join(descriptor.GetPath(), "/")}}
		err = wire.CheckDatasetName(plan.Dataset)
	default:
		err = errDescriptorType
	}
	if err == nil {
		c.dataset = plan.Dataset
	}
	return plan, err
}

func (f *flightService) GetSchema(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	c := callOf(ctx)
	if command := sqlCommand(descriptor.GetCmd()); command != nil {
		return f.sql.getSchema(c, command)
	}
	plan, err := c.planOf(descriptor)
	if err != nil {
		return nil, err
	}
	schema, err := f.service.Schema(ctx, c.caller, plan)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: serialize(schema)}, nil
}

func (f *flightService) GetFlightInfo(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	if command := sqlCommand(descriptor.GetCmd()); command != nil {
		return f.sql.getFlightInfo(callOf(ctx), descriptor, command)
	}
	plan, err := callOf(ctx).planOf(descriptor)
	if err != nil {
		return nil, err
	}
	if plan.SQL != "" {
		return f.sql.describe(callOf(ctx), descriptor, plan.SQL)
	}
	return f.describe(ctx, descriptor, plan)
}

func (f *flightService) describe(
	ctx context.Context, descriptor *flight.FlightDescriptor, plan *ticket.Plan,
) (*flight.FlightInfo, error) {
	split, err := f.service.Split(ctx, callOf(ctx).caller, plan)
	if err != nil {
		return nil, err
	}
	tickets := make([][]byte, len(split.Endpoints))
	for i, endpoint := range split.Endpoints {
		if tickets[i], err = ticket.Encode(endpoint); err != nil {
			return nil, err
		}
	}
	return flightInfo(descriptor, split.Schema, split.Rows, tickets), nil
}

func flightInfo(of *flight.FlightDescriptor, schema *arrow.Schema, rows int64, tickets [][]byte) *flight.FlightInfo {
	info := &flight.FlightInfo{
		Schema: serialize(schema), FlightDescriptor: of, TotalRecords: rows, TotalBytes: -1, Ordered: true,
	}
	expiry := timestamppb.New(time.Now().Add(endpointLifetime))
	for _, encoded := range tickets {
		endpoint := &flight.FlightEndpoint{Ticket: &flight.Ticket{Ticket: encoded}, ExpirationTime: expiry}
		info.Endpoint = append(info.Endpoint, endpoint)
	}
	return info
}

func serialize(schema *arrow.Schema) []byte {
	return flight.SerializeSchema(schema, memory.DefaultAllocator)
}

// PollFlightInfo is complete at once, since no work starts before DoGet.
func (f *flightService) PollFlightInfo(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.PollInfo, error) {
	info, err := f.GetFlightInfo(ctx, descriptor)
	if err != nil {
		return nil, err
	}
	return &flight.PollInfo{Info: info, Progress: proto.Float64(1)}, nil
}

// ListFlights lists the datasets whose names start with the criteria's expression.
func (f *flightService) ListFlights(criteria *flight.Criteria, stream flight.FlightService_ListFlightsServer) error {
	c := callOf(stream.Context())
	listed, err := f.service.Datasets(c.ctx, c.caller, wire.DatasetsRequest{Prefix: string(criteria.GetExpression())})
	if err != nil {
		return err
	}
	const describedAtOnce = 16
	for names := range slices.Chunk(listed.Datasets, describedAtOnce) {
		infos := make([]*flight.FlightInfo, len(names))
		err := parallel.Each(c.ctx, len(names), describedAtOnce, func(ctx context.Context, i int) (err error) {
			infos[i], err = f.listing(ctx, names[i])
			return err
		})
		if err != nil {
			return err
		}
		for _, info := range slices.DeleteFunc(infos, func(info *flight.FlightInfo) bool { return info == nil }) {
			if err := stream.Send(info); err != nil {
				return err
			}
		}
	}
	return nil
}

// listing describes a whole scan of the dataset, or returns nil if it has just been dropped.
func (f *flightService) listing(ctx context.Context, name string) (*flight.FlightInfo, error) {
	descriptor := &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: strings.Split(name, "/")}
	info, err := f.describe(ctx, descriptor, &ticket.Plan{At: wire.At{Dataset: name}, MaxEndpoints: 1})
	switch reason := wire.ReasonOf(err); {
	case reason == wire.DatasetNotFound:
		return nil, nil
	case reason != "" && !reason.Retryable():
		// One unreadable dataset must not hide the others. Reading it says what is wrong.
		return &flight.FlightInfo{FlightDescriptor: descriptor, TotalRecords: -1, TotalBytes: -1}, nil
	}
	return info, err
}

// endpointActions are Flight's own, whose bodies are protobuf.
var endpointActions = map[string]func(body []byte) ([]byte, error){
	flight.CancelFlightInfoActionType: func(body []byte) ([]byte, error) {
		if err := proto.Unmarshal(body, new(flight.CancelFlightInfoRequest)); err != nil {
			return nil, wire.Errorf(wire.BadRequest, "the body is not a CancelFlightInfoRequest")
		}
		return proto.Marshal(&flight.CancelFlightInfoResult{Status: flight.CancelStatusNotCancellable})
	},
	flight.RenewFlightEndpointActionType: func(body []byte) ([]byte, error) {
		var request flight.RenewFlightEndpointRequest
		if err := proto.Unmarshal(body, &request); err != nil || request.GetEndpoint() == nil {
			return nil, wire.Errorf(wire.BadRequest, "the body is not a RenewFlightEndpointRequest")
		}
		request.Endpoint.ExpirationTime = timestamppb.New(time.Now().Add(endpointLifetime))
		return proto.Marshal(request.GetEndpoint())
	},
}
