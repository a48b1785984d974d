/** The Trino connector {@code lance_flight}: a lance-flight server's datasets as tables. */
package io.lanceflight.trino;
