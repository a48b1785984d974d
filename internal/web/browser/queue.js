/** Returns a function that runs tasks in turn, `width` at a time. */
export function queue(width) {
  const waiting = [];
  let running = 0;
  return async (task) => {
    if (running < width) running++;
    else await new Promise((start) => waiting.push(start));
    try {
      return await task();
    } finally {
      if (waiting.length > 0) waiting.shift()();
      else running--;
    }
  };
}
