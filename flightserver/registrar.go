package flightserver

import (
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
	guarded.Methods = nil
	guarded.Streams = slices.Clone(description.Streams)
	for _, method := range description.Methods {
		guarded.Streams = append(guarded.Streams, asStream(method))
	}
	for i, method := range guarded.Streams {
		guarded.Streams[i].Handler = func(service any, stream grpc.ServerStream) error {
			c := &call{ServerStream: stream, server: r.owner, method: method.StreamName, clientStreams: method.ClientStreams}
			return c.run(stream.Context(), func() error { return method.Handler(service, c) })
		}
	}
	r.Server.RegisterService(&guarded, implementation)
}

// asStream is the same on the wire. gRPC would send a unary reply after its call has given back the memory for it.
func asStream(method grpc.MethodDesc) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: method.MethodName, Handler: func(service any, stream grpc.ServerStream) error {
		reply, err := method.Handler(service, stream.Context(), stream.RecvMsg, nil)
		if err != nil {
			return err
		}
		return stream.SendMsg(reply)
	}}
}
