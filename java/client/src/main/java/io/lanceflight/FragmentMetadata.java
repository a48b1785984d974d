package io.lanceflight;

import java.io.Serializable;

/**
 * Rows that are stored but not yet visible. A worker hands this to whoever commits.
 *
 * @param upload the name that a commit or an abort knows the rows by
 */
public record FragmentMetadata(String upload, long rows, long blobBytes) implements Serializable {}
