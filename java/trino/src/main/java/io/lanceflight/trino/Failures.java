package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.GENERIC_INTERNAL_ERROR;

import io.lanceflight.LanceFlightException;
import io.lanceflight.Reason;
import io.trino.spi.ErrorCode;
import io.trino.spi.ErrorCodeSupplier;
import io.trino.spi.ErrorType;
import io.trino.spi.TrinoException;
import java.io.IOException;
import java.io.UncheckedIOException;

/** Turns a failed call into a Trino error that is named after the protocol's reason. */
final class Failures {
  /** Each connector takes a block of codes of its own. */
  private static final int FIRST_CODE = 0x4C46_0000;

  /** A call to the server. */
  interface Call<T> {
    T run() throws IOException;
  }

  private Failures() {}

  static <T> T translate(Call<T> call) {
    try {
      return call.run();
    } catch (LanceFlightException e) {
      throw new TrinoException(codeOf(e.reason()), e.getMessage(), e);
    } catch (IOException | UncheckedIOException e) {
      throw new TrinoException(GENERIC_INTERNAL_ERROR, e);
    }
  }

  static void run(Runnable call) {
    translate(
        () -> {
          call.run();
          return null;
        });
  }

  static TrinoException of(Reason reason, String message) {
    return new TrinoException(codeOf(reason), reason + ": " + message);
  }

  private static ErrorCodeSupplier codeOf(Reason reason) {
    ErrorType type =
        switch (reason) {
          case CORRUPT, EXTERNAL_UNAVAILABLE, UNAUTHENTICATED, INTERNAL -> ErrorType.EXTERNAL;
          default -> reason.isRetryable() ? ErrorType.EXTERNAL : ErrorType.USER_ERROR;
        };
    return () -> new ErrorCode(FIRST_CODE + reason.ordinal(), reason.name(), type);
  }
}
