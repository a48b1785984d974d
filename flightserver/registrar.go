package flightserver

import (
	"context"
	"slices"

	"google.golang.org/grpc"
)

// guardedRegistrar runs every method of the services registered through it as
// a call. An interceptor would not do: gRPC reads a unary request, however
// large and whoever sent it, before an interceptor runs.
type guardedRegistrar struct {
	*grpc.Server
	owner *Server
}

func (r guardedRegistrar) RegisterService(description *grpc.ServiceDesc, implementation any) {
	guarded := *description
	guarded.Methods, guarded.Streams = slices.Clone(description.Methods), slices.Clone(description.Streams)
	for i, method := range description.Methods {
		guarded.Methods[i].Handler = func(service any, ctx context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (reply any, err error) {
			c := &call{server: r.owner, method: method.MethodName}
			err = c.run(ctx, func() (err error) {
				reply, err = method.Handler(service, c.ctx, c.RecvMsg, nil)
				return err
			})
			return reply, err
		}
	}
	for i, method := range description.Streams {
		guarded.Streams[i].Handler = func(service any, stream grpc.ServerStream) error {
			c := &call{ServerStream: stream, server: r.owner, method: method.StreamName, clientStreams: method.ClientStreams}
			return c.run(stream.Context(), func() error { return method.Handler(service, c) })
		}
	}
	r.Server.RegisterService(&guarded, implementation)
}
