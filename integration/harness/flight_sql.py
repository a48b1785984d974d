"""Flight SQL through the ADBC driver, and as bare messages through pyarrow."""

import contextlib

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from adbc_driver_manager import Error
from pyarrow import flight


def connect(server, token=None, **options):
    if token:
        options["adbc.flight.sql.authorization_header"] = f"Bearer {token}"
    return dbapi.connect(server.location, db_kwargs=options, autocommit=True)


def fetch(connection, statement, *parameters):
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return cursor.fetch_arrow_table()


def rows(connection, statement, *parameters):
    return list(zip(*(column.to_pylist() for column in fetch(connection, statement, *parameters).columns), strict=True))


@contextlib.contextmanager
def sql_refused(reason, *mentions):
    with pytest.raises((Error, pa.ArrowException, OSError), match=f"{reason}: ") as caught:
        yield
    for mention in mentions:
        assert mention in str(caught.value)


def command(kind, *fields):
    """A Flight SQL message whose fields, numbered from 1, are all strings or bytes."""

    def field(number, value):
        size, length = len(value), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + value

    body = b"".join(field(number, value) for number, value in enumerate(fields, 1))
    return field(1, b"type.googleapis.com/arrow.flight.protocol.sql." + kind.encode()) + field(2, body)


def flight_info(client, statement, **headers):
    options = flight.FlightCallOptions(headers=[(k.replace("_", "-").encode(), v.encode()) for k, v in headers.items()])
    descriptor = flight.FlightDescriptor.for_command(command("CommandStatementQuery", statement.encode()))
    return client.flight.get_flight_info(descriptor, options)
