package io.lanceflight;

/**
 * Where a blob can be fetched: it is {@code length} bytes, from {@code offset}, of what the URL
 * serves.
 *
 * @param whole whether a plain GET returns exactly the blob
 */
public record BlobUrl(String url, long offset, long length, boolean whole) {}
