package io.lanceflight;

/** Why a call failed. All but the last two are the protocol's own words. */
public enum Reason {
  BAD_REQUEST,
  BAD_BLOB,
  SCHEMA_MISMATCH,
  UPLOAD_MISMATCH,
  DATASET_NOT_FOUND,
  VERSION_NOT_FOUND,
  ROW_NOT_FOUND,
  UPLOAD_NOT_FOUND,
  DATASET_EXISTS,
  RANGE_OUT_OF_BOUNDS,
  COMMIT_CONFLICT,
  UPLOAD_ABORTED,
  EXTERNAL_UNAVAILABLE,
  UNAUTHENTICATED,
  FORBIDDEN,
  EXTERNAL_NOT_ALLOWED,
  TOO_LARGE,
  UNSUPPORTED,
  CORRUPT,
  BUSY,
  STORE_UNAVAILABLE,
  OUTCOME_UNKNOWN,
  /** The server could not be reached, or the connection broke. */
  UNAVAILABLE,
  /** Any other failure. */
  INTERNAL;

  /** Whether the same call may succeed later. The client has retried these before it throws. */
  public boolean isRetryable() {
    return this == BUSY
        || this == STORE_UNAVAILABLE
        || this == OUTCOME_UNKNOWN
        || this == UNAVAILABLE;
  }
}
