// Keeps answers from the server fresh. A slow one is asked less often, and holds up no other.

const followers = new Set();

/**
 * Calls `ask` now, after each `nudge`, and otherwise every `idle` to `most` milliseconds. It gives
 * each answer or error to `show`, and then rests for `thrift` times as long as the call took.
 */
export function follow(ask, show, { idle = 5000, thrift = 1, most = Infinity, nudged = true } = {}) {
  let timer;
  let latest = 0;
  let busy = false;
  let due = false;
  let restedAt = 0;

  async function run() {
    clearTimeout(timer);
    const turn = ++latest;
    const started = performance.now();
    [busy, due] = [true, false];
    const answer = await ask().catch((error) => error);
    if (turn !== latest) return;
    const took = performance.now() - started;
    [busy, restedAt] = [false, performance.now() + thrift * took];
    timer = setTimeout(wake, due ? thrift * took : Math.min(most, Math.max(idle, 8 * took)));
    show(answer);
  }

  const wake = () => document.hidden || run();
  const follower = {
    run,
    nudge() {
      if (!nudged) return;
      due = true;
      if (busy) return;
      clearTimeout(timer);
      timer = setTimeout(wake, restedAt - performance.now());
    },
    stop() {
      latest++;
      clearTimeout(timer);
      followers.delete(follower);
    },
  };
  followers.add(follower);
  run();
  return follower;
}

/** Says that something has changed. */
export const nudge = () => followers.forEach((each) => each.nudge());

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) followers.forEach((each) => each.run());
});
