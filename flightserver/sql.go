package flightserver

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/internal/budget"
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

func newSQLService(service *actions.Service, memory *budget.Budget) *sqlService {
	return &sqlService{service: service, engine: service.SQL()}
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
	query   *query.Query
	listing *query.Values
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
		result.listing = s.listing(c, message)
		if result.listing == nil {
			return result, unsupportedSQL(sqlName(command))
		}
		return result, nil
	}
	if err == nil {
		result.query, err = s.bind(c, statement)
	}
	return result, err
}

func (s *sqlService) bind(c *call, statement query.Statement) (*query.Query, error) {
	bound, err := s.engine.Bind(c.ctx, c.caller, statement)
	if err == nil {
		c.dataset = bound.Dataset()
	}
	return bound, err
}

func (r sqlResult) schema() *arrow.Schema {
	if r.query != nil {
		return r.query.Schema()
	}
	return r.listing.Schema()
}

func (s *sqlService) getSchema(c *call, command *anypb.Any) (*flight.SchemaResult, error) {
	result, err := s.resolve(c, command)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: serialize(result.schema())}, nil
}

func (s *sqlService) getFlightInfo(c *call, descriptor *flight.FlightDescriptor, command *anypb.Any) (*flight.FlightInfo, error) {
	result, err := s.resolve(c, command)
	if err != nil {
		return nil, err
	}
	if result.query != nil {
		return statementInfo(c, descriptor, result.query)
	}
	return flightInfo(descriptor, result.schema(), -1, [][]byte{descriptor.GetCmd()}), nil
}

// describe answers for the JSON ticket of a statement as it would for the Flight SQL command.
func (s *sqlService) describe(c *call, descriptor *flight.FlightDescriptor, text string) (*flight.FlightInfo, error) {
	bound, err := s.bind(c, query.Statement{SQL: text})
	if err != nil {
		return nil, err
	}
	return statementInfo(c, descriptor, bound)
}

func statementInfo(c *call, descriptor *flight.FlightDescriptor, bound *query.Query) (_ *flight.FlightInfo, err error) {
	most := uint64(1)
	for _, value := range metadata.ValueFromIncomingContext(c.ctx, maxEndpointsHeader) {
		if most, err = strconv.ParseUint(value, 10, 64); err != nil || most == 0 {
			return nil, wire.Errorf(wire.BadRequest, "the header %s must be a number above zero", maxEndpointsHeader)
		}
	}
	statements, err := bound.Split(c.ctx, most)
	if err != nil {
		return nil, err
	}
	var tickets [][]byte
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
	return flightInfo(descriptor, bound.Schema(), -1, tickets), nil
}

func (s *sqlService) doGet(c *call, command *anypb.Any) error {
	result, err := s.resolve(c, command)
	if err != nil {
		return err
	}
	if result.query == nil {
		return c.sendBatches(result.listing)
	}
	batches, err := result.query.Run(c.ctx)
	if err != nil {
		return err
	}
	c.planBytes = result.query.MemorySize()
	return c.sendBatches(batches)
}
