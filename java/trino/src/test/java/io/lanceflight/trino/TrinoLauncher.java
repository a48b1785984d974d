package io.lanceflight.trino;

import io.trino.server.Server;

/** Starts a real Trino server, which loads plugins from folders as an installed one does. */
public final class TrinoLauncher {
  private TrinoLauncher() {}

  public static void main(String[] args) {
    new Server().start("483");
  }
}
