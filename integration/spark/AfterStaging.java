import org.apache.spark.TaskContext;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.util.TaskCompletionListener;

/**
 * An SQL function that logs and returns its argument, and gives its task that fault for when it has
 * done all its work. The driver then never hears of what that attempt staged.
 */
public final class AfterStaging implements UDF1<String, String> {
  private static final long serialVersionUID = 1L;

  @Override
  public String call(String fault) {
    TaskContext task = TaskContext.get();
    boolean first = task.attemptNumber() == 0;
    if (fault.equals("fail always") || (first && fault.equals("fail once"))) {
      task.addTaskCompletionListener((TaskCompletionListener) AfterStaging::fail);
    } else if (first && fault.equals("stall")) {
      task.addTaskCompletionListener((TaskCompletionListener) AfterStaging::stall);
    }
    System.out.println("wrote a row with the fault: " + fault);
    return fault;
  }

  private static void fail(TaskContext task) {
    throw new IllegalStateException("failed after staging");
  }

  private static void stall(TaskContext task) {
    try {
      Thread.sleep(Long.MAX_VALUE);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
