package io.lanceflight;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The built server, as a process on free loopback ports, with its root and its allowed external
 * folder in {@code dir}.
 */
public final class TestServer implements AutoCloseable {
  private static final Pattern ADDRESS = Pattern.compile("flight=127\\.0\\.0\\.1:(\\d+) ");

  public final Path root;
  public final Path external;
  public final int port;
  private final Process process;

  public TestServer(Path dir, String... flags) {
    try {
      root = dir.resolve("root");
      external = Files.createDirectories(dir.resolve("external"));
      Path log = Files.createTempFile(dir, "server", ".log");
      List<String> command =
          new ArrayList<>(
              List.of(
                  System.getProperty("lanceflight.binary"),
                  "serve",
                  "--root",
                  root.toString(),
                  "--allow-external",
                  external.toString(),
                  "--listen",
                  "127.0.0.1:0",
                  "--http-listen",
                  "127.0.0.1:0"));
      command.addAll(List.of(flags));
      process =
          new ProcessBuilder(command)
              .redirectErrorStream(true)
              .redirectOutput(log.toFile())
              .start();
      port = awaitPort(process, log);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static int awaitPort(Process process, Path log) throws IOException {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(90);
    while (process.isAlive() && System.nanoTime() < deadline) {
      Matcher found = ADDRESS.matcher(Files.readString(log));
      if (found.find()) {
        return Integer.parseInt(found.group(1));
      }
      LockSupport.parkNanos(10_000_000);
    }
    process.destroyForcibly();
    throw new IOException("the server did not start: " + Files.readString(log));
  }

  public String url() {
    return "grpc://127.0.0.1:" + port;
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
