package flightserver

import (
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/lance-flight/lance-flight/internal/auth"
)

// Handshake checks a token and hands it back as a bearer token. The server
// keeps no sessions, so the answer works on every replica and dies with the token.
func (f *flightService) Handshake(stream flight.FlightService_HandshakeServer) error {
	c := callOf(stream.Context())
	authorization := c.header("authorization")
	token := auth.TokenOf(authorization)
	var request *flight.HandshakeRequest
	var err error
	if authorization == "" {
		if request, err = stream.Recv(); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		token = passwordOf(request.GetPayload())
	}
	if err := c.authenticate("Bearer " + token); err != nil {
		return err
	}
	if c.server.config.Authenticator == nil {
		token = c.caller.Name
	}
	if err := stream.SendHeader(metadata.Pairs("authorization", "Bearer "+token)); err != nil {
		return err
	}
	if len(request.GetPayload()) > 0 {
		if err := stream.Send(&flight.HandshakeResponse{Payload: []byte(token)}); err != nil {
			return err
		}
	}
	// Arrow's C++ client fails if the call ends before it has closed its own side.
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// passwordOf reads Flight's older form of handshake, whose payload is a BasicAuth message.
func passwordOf(payload []byte) string {
	var basic flight.BasicAuth
	if proto.Unmarshal(payload, &basic) != nil {
		return ""
	}
	return basic.GetPassword()
}
