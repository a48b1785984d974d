/** The {@code lance-flight} data source for Spark 4 and 3.5. */
package io.lanceflight.spark;
