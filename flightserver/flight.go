package flightserver

import (
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow/flight"
	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"

	"github.com/lance-flight/lance-flight/actions"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
	"github.com/lance-flight/lance-flight/wire"
)

// flightService maps Flight's methods to the actions. Each runs inside a call,
// so its caller is known, and it returns plain wire errors.
type flightService struct {
	flightpb.UnimplementedFlightServiceServer
	service     *actions.Service
	sql         *sqlService
	actionNames map[string]bool
}

func newFlightService(service *actions.Service, memory *budget.Budget) *flightService {
	f := &flightService{service: service, sql: newSQLService(service, memory), actionNames: map[string]bool{}}
	for _, action := range service.List() {
		f.actionNames[action.Name] = true
	}
	return f
}

func (f *flightService) DoGet(request *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	c := callOf(stream.Context())
	if command := sqlCommand(request.GetTicket()); command != nil {
		return f.sql.doGet(c, command)
	}
	plan, err := ticket.Parse(request.GetTicket())
	if err != nil {
		return err
	}
	batches, err := f.service.Read(c.ctx, c.caller, plan, scan.Options{Overlapped: true})
	c.dataset = plan.Dataset
	if err != nil {
		return err
	}
	c.planBytes = plan.MemorySize()
	return c.sendBatches(batches)
}

func (f *flightService) DoPut(stream flight.FlightService_DoPutServer) error {
	c := callOf(stream.Context())
	u, err := c.openUpload()
	if err != nil {
		return err
	}
	defer u.close()
	if command := sqlCommand(u.descriptor.GetCmd()); command != nil {
		return bindParameters(u, command, stream)
	}
	command, err := putCommandOf(u.descriptor)
	if err != nil {
		return err
	}
	c.dataset = command.Dataset
	if err := f.service.CheckPut(c.ctx, c.caller, command); err != nil {
		return err
	}
	batches, err := u.batches()
	if err != nil {
		return err
	}
	defer batches.Release()
	result, err := f.service.Put(c.ctx, c.caller, command, batches)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return stream.Send(&flight.PutResult{AppMetadata: encoded})
}

var errDescriptorType = wire.Errorf(wire.BadRequest, "a descriptor must be a command or a path")

func putCommandOf(descriptor *flight.FlightDescriptor) (*wire.PutCommand, error) {
	switch descriptor.GetType() {
	case flight.DescriptorCMD:
		return wire.ParsePut(descriptor.GetCmd())
	case flight.DescriptorPATH:
		command := wire.PutForPath(descriptor.GetPath())
		return command, wire.CheckDatasetName(command.Dataset)
	default:
		return nil, errDescriptorType
	}
}

func (f *flightService) DoAction(action *flight.Action, stream flight.FlightService_DoActionServer) error {
	c := callOf(stream.Context())
	name := action.GetType()
	if answer, ok := sqlActions[name]; ok {
		c.action = name
		return f.sql.doAction(c, answer, action.GetBody(), stream)
	}
	if answer, ok := endpointActions[name]; ok {
		c.action = name
		body, err := answer(action.GetBody())
		if err != nil {
			return err
		}
		return stream.Send(&flight.Result{Body: body})
	}
	if f.actionNames[name] {
		c.action, c.dataset = name, datasetOf(action.GetBody())
	}
	answer, err := f.service.Answer(c.ctx, c.caller, name, action.GetBody())
	if err != nil {
		return err
	}
	defer answer.Close()
	defer c.awaitDelivery()
	c.request.Close()
	const fieldResultBody = 1
	return c.send(appendField(nil, fieldResultBody, answer.Parts()), nil)
}

// datasetOf finds an action's dataset for the log. It is not worth a second pass over a large body.
func datasetOf(body []byte) string {
	var request struct {
		Dataset string `json:"dataset"`
	}
	if len(body) > smallRequestBytes || json.Unmarshal(body, &request) != nil {
		return ""
	}
	return request.Dataset
}

func (f *flightService) ListActions(_ *flight.Empty, stream flight.FlightService_ListActionsServer) error {
	for _, action := range append(f.service.List(), sqlActionDescriptions...) {
		if err := stream.Send(&flight.ActionType{Type: action.Name, Description: action.Summary}); err != nil {
			return err
		}
	}
	return nil
}
