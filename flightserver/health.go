package flightserver

import (
	"context"

	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// healthService answers without a token. Unlike gRPC's own, its watches end
// when the server drains, so they do not hold up a shutdown.
type healthService struct {
	healthpb.UnimplementedHealthServer
	draining <-chan struct{}
}

func (h *healthService) state(service string) *healthpb.HealthCheckResponse {
	if service != "" && service != flightpb.FlightService_ServiceDesc.ServiceName {
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVICE_UNKNOWN}
	}
	select {
	case <-h.draining:
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}
	default:
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}
	}
}

func (h *healthService) Check(_ context.Context, request *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	state := h.state(request.GetService())
	if state.GetStatus() == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return state, nil
}

func (h *healthService) Watch(request *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	if err := stream.Send(h.state(request.GetService())); err != nil {
		return err
	}
	select {
	case <-h.draining:
		return stream.Send(h.state(request.GetService()))
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
}
