"""Flight calls made of bare bytes, for sending what no Arrow library would."""

import grpc
import pyarrow as pa

from .flight import encode

SERVICE = "/arrow.flight.protocol.FlightService/"


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, payload):
    """A length-delimited protobuf field."""
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def command(**keys):
    """The part of a FlightData that holds a command descriptor."""
    return field(1, b"\x08\x02" + field(2, encode(keys)))


def data(header=b"", body=b"", metadata=b""):
    return b"".join(field(number, bytes(part)) for number, part in ((2, header), (3, metadata), (1000, body)) if part)


def ipc_messages(table, **options):
    """The header and body of each message of the table's IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write(table)
    messages = pa.ipc.MessageReader.open_stream(sink.getvalue())
    return [(m.metadata.to_pybytes(), m.body.to_pybytes() if m.body else b"") for m in messages]


def channel(server, *options):
    return grpc.insecure_channel(server.flight_address, [("grpc.use_local_subchannel_pool", 1), *options])


def call(server, method, messages, **options):
    """Sends the messages to a method, and returns its answers."""
    path = method if method.startswith("/") else SERVICE + method
    with channel(server) as connection:
        return list(connection.stream_stream(path)(iter(messages), timeout=120, **options))


def refusal(server, method, messages, **options):
    """The status code and message of a call that must fail."""
    try:
        answers = call(server, method, messages, **options)
    except grpc.RpcError as error:
        return error.code(), error.details()
    raise AssertionError(f"{method} succeeded, with {answers}")
