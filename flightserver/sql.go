package flightserver

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/query"
	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	sqlTypePrefix = "type.googleapis.com/arrow.flight.protocol.sql."
	// maxEndpointsHeader lets a client ask for several endpoints. Some dashboards read only the first, so one is the default.
	maxEndpointsHeader = "lance-flight-max-endpoints"
)

// sqlService answers Flight SQL. Arrow's own dispatcher is not used: it would decode a put without the IPC guard, and
// copy every result.
type sqlService struct {
	service *actions.Service
	engine  *query.Engine
}

func newSQLService(service *actions.Service, budget *blobstore.Budget) *sqlService {
	return &sqlService{service: service, engine: query.New(service, budget)}
}

// sqlCommand returns the Flight SQL message that a command or ticket holds, or nil if it holds something else.
func sqlCommand(encoded []byte) *anypb.Any {
	const typeURLTag = 0x0a
	if len(encoded) == 0 || encoded[0] != typeURLTag {
		return nil
	}
	command := new(anypb.Any)
	if proto.Unmarshal(encoded, command) != nil || !strings.HasPrefix(command.GetTypeUrl(), sqlTypePrefix) {
		return nil
	}
	return command
}

func sqlName(command *anypb.Any) string {
	return strings.TrimPrefix(command.GetTypeUrl(), sqlTypePrefix)
}

func unpackSQL(command *anypb.Any) (proto.Message, error) {
	message, err := command.UnmarshalNew()
	if err != nil {
		return nil, wire.Errorf(wire.BadRequest, "the Flight SQL message %q is unknown or malformed", sqlName(command))
	}
	return message, nil
}

func packSQL(message proto.Message) ([]byte, error) {
	packed, err := anypb.New(message)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(packed)
}

func unsupportedSQL(what string) error {
	return wire.Errorf(wire.Unsupported, "%s is not supported. %s", what, sql.Subset)
}

func decodeStatement(handle []byte) (statement query.Statement, err error) {
	if err := wire.Decode(handle, &statement); err != nil {
		return statement, wire.Errorf(wire.BadRequest, "the statement handle is not one that this server made: %w", err)
	}
	return statement, nil
}

// sqlResult is what a command asks for: either a statement's rows or a listing of the catalog.
type sqlResult struct {
	plan    *query.Plan
	listing *sqlListing
}

func (s *sqlService) resolve(c *call, command *anypb.Any) (result sqlResult, err error) {
	message, err := unpackSQL(command)
	if err != nil {
		return result, err
	}
	var statement query.Statement
	switch message := message.(type) {
	case *flightpb.CommandStatementQuery:
		statement.SQL = message.GetQuery()
	case *flightpb.CommandPreparedStatementQuery:
		statement, err = decodeStatement(message.GetPreparedStatementHandle())
	case *flightpb.TicketStatementQuery:
		statement, err = decodeStatement(message.GetStatementHandle())
	default:
		if result.listing = s.listing(c, message); result.listing == nil {
			return result, unsupportedSQL(sqlName(command))
		}
		return result, nil
	}
	if err == nil {
		result.plan, err = s.plan(c, statement)
	}
	return result, err
}

func (s *sqlService) plan(c *call, statement query.Statement) (*query.Plan, error) {
	plan, err := s.engine.Plan(c.ctx, c.caller, statement)
	if err == nil {
		c.dataset = plan.Dataset()
	}
	return plan, err
}

func (r sqlResult) schema() []byte {
	if r.plan != nil {
		return flight.SerializeSchema(r.plan.Schema(), memory.DefaultAllocator)
	}
	return flight.SerializeSchema(r.listing.schema, memory.DefaultAllocator)
}

func (s *sqlService) getSchema(c *call, command *anypb.Any) (*flight.SchemaResult, error) {
	result, err := s.resolve(c, command)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: result.schema()}, nil
}

func (s *sqlService) getFlightInfo(c *call, descriptor *flight.FlightDescriptor, command *anypb.Any) (*flight.FlightInfo, error) {
	result, err := s.resolve(c, command)
	if err != nil {
		return nil, err
	}
	tickets := [][]byte{descriptor.GetCmd()}
	if result.plan != nil {
		if tickets, err = statementTickets(c, result.plan); err != nil {
			return nil, err
		}
	}
	info := &flight.FlightInfo{
		Schema: result.schema(), FlightDescriptor: descriptor, TotalRecords: -1, TotalBytes: -1, Ordered: true,
	}
	expiry := timestamppb.New(time.Now().Add(endpointLifetime))
	for _, encoded := range tickets {
		info.Endpoint = append(info.Endpoint, &flight.FlightEndpoint{Ticket: &flight.Ticket{Ticket: encoded}, ExpirationTime: expiry})
	}
	return info, nil
}

func statementTickets(c *call, plan *query.Plan) (tickets [][]byte, err error) {
	most := uint64(1)
	for _, value := range metadata.ValueFromIncomingContext(c.ctx, maxEndpointsHeader) {
		if most, err = strconv.ParseUint(value, 10, 64); err != nil || most == 0 {
			return nil, wire.Errorf(wire.BadRequest, "the header %s must be a number above zero", maxEndpointsHeader)
		}
	}
	statements, err := plan.Split(c.ctx, most)
	if err != nil {
		return nil, err
	}
	for _, statement := range statements {
		handle, err := json.Marshal(statement)
		if err != nil {
			return nil, err
		}
		encoded, err := packSQL(&flightpb.TicketStatementQuery{StatementHandle: handle})
		if err != nil {
			return nil, err
		}
		tickets = append(tickets, encoded)
	}
	return tickets, nil
}

func (s *sqlService) doGet(c *call, command *anypb.Any) error {
	result, err := s.resolve(c, command)
	if err != nil {
		return err
	}
	if result.plan == nil {
		rows, err := result.listing.rows()
		if err != nil {
			return err
		}
		return c.sendBatches(query.Rows(result.listing.schema, rows))
	}
	batches, err := result.plan.Run(c.ctx)
	if err != nil {
		return err
	}
	return c.sendBatches(batches)
}
