package io.lanceflight;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Passes connections on to a server, and cuts the first few once they have carried some bytes in
 * one direction.
 */
final class Relay implements AutoCloseable {
  private final ServerSocket listener;
  private final long afterBytes;
  final AtomicInteger cutsLeft;

  Relay(int port, int cuts, long afterBytes) throws IOException {
    this.afterBytes = afterBytes;
    cutsLeft = new AtomicInteger(cuts);
    listener = new ServerSocket(0, 8, InetAddress.getLoopbackAddress());
    start(
        () -> {
          while (true) {
            Socket client = listener.accept();
            Socket server = new Socket(InetAddress.getLoopbackAddress(), port);
            start(() -> pump(client, server));
            start(() -> pump(server, client));
          }
        });
  }

  String url() {
    return "grpc://127.0.0.1:" + listener.getLocalPort();
  }

  private void pump(Socket from, Socket to) throws IOException {
    try (from;
        to) {
      byte[] buffer = new byte[1 << 16];
      long carried = 0;
      for (int n; (n = from.getInputStream().read(buffer)) > 0; ) {
        carried += n;
        if (carried > afterBytes && cutsLeft.getAndUpdate(left -> Math.max(0, left - 1)) > 0) {
          return;
        }
        to.getOutputStream().write(buffer, 0, n);
      }
    }
  }

  private interface Work {
    void run() throws IOException;
  }

  private static void start(Work work) {
    Thread thread =
        new Thread(
            () -> {
              try {
                work.run();
              } catch (IOException closed) {
                // The other direction, or the test, has closed the socket.
              }
            });
    thread.setDaemon(true);
    thread.start();
  }

  @Override
  public void close() throws IOException {
    listener.close();
  }
}
