package io.lanceflight;

import java.io.IOException;
import org.apache.arrow.flight.CallStatus;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.flight.FlightStatusCode;

/** A failed call, with its {@link Reason}. */
public final class LanceFlightException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final Reason reason;

  LanceFlightException(Reason reason, String message, Throwable cause) {
    super(reason + ": " + message, cause);
    this.reason = reason;
  }

  public Reason reason() {
    return reason;
  }

  /** Finds the call's status among the wrappers that Flight puts around it. */
  static RuntimeException from(Throwable failure) {
    for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
      if (cause instanceof LanceFlightException ours) {
        return ours;
      }
      if (cause instanceof FlightRuntimeException flight) {
        return fromStatus(flight);
      }
      if (cause instanceof InterruptedException) {
        Thread.currentThread().interrupt();
        return new LanceFlightException(Reason.INTERNAL, "interrupted", failure);
      }
    }
    return failure instanceof RuntimeException unchecked
        ? unchecked
        : new LanceFlightException(Reason.INTERNAL, failure.toString(), failure);
  }

  private static LanceFlightException fromStatus(FlightRuntimeException failure) {
    CallStatus status = failure.status();
    String text = String.valueOf(status.description());
    for (Reason reason : Reason.values()) {
      if (text.startsWith(reason + ": ")) {
        return new LanceFlightException(
            reason, text.substring(reason.name().length() + 2), failure);
      }
    }
    // gRPC reports a connection that broke in mid-message as an internal or unknown error.
    boolean broken =
        status.code() == FlightStatusCode.UNAVAILABLE
            || status.cause() instanceof IOException
            || (status.code() == FlightStatusCode.INTERNAL && text.contains("end-of-stream"))
            || text.contains("channel closed");
    return new LanceFlightException(broken ? Reason.UNAVAILABLE : Reason.INTERNAL, text, failure);
  }
}
