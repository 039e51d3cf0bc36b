// This file was written by `casgate install`. `casgate uninstall` removes it.
// It passes the client's events to the casgate server that the client has started. It needs none
// of casgate's files, and whatever goes wrong, the answer is empty and the tool runs.

import { readFileSync, readdirSync, realpathSync } from "node:fs";
import { connect } from "node:net";
import { homedir } from "node:os";
import { join, sep } from "node:path";

// A server that is not suspended greets at once, but may wait for a scan or a lease to answer.
const GREETING_MS = 5_000;
const ANSWER_MS = 25_000;

/** Lists the cards of this process's servers, nearest first. relay.py describes a card. */
function serversFor(cwd) {
  const folder = join(homedir(), ".casgate", "relay");
  const cards = [];
  for (const name of readdirSync(folder).sort()) {
    try {
      if (name.endsWith(".card")) cards.push(readFileSync(join(folder, name), "utf8").split("\n"));
    } catch {
      // That server has just ended.
    }
  }
  const plain = (path) => join(process.platform === "win32" ? path.toLowerCase() : path, sep);
  const here = plain(realpathSync(cwd));
  const roots = (card) => card.slice(4).map(plain);
  // On Windows a card names no owner.
  const own = cards.filter((card) => card[3] === String(process.pid) || card[3] === "");
  const same = own.filter((card) => roots(card).includes(here));
  const near = own.filter((card) => roots(card).some((root) => here.startsWith(root)));
  return new Set([...same, ...near, ...own.filter((card) => card[3])]);
}

function exchange([address, asked, answered], payload) {
  return new Promise((resolve, reject) => {
    const place = /^\d+$/.test(address) ? { host: "127.0.0.1", port: +address } : { path: address };
    const link = connect({ ...place, allowHalfOpen: true }, () => link.write(asked));
    let received = "";
    const timers = [
      setTimeout(() => received || link.destroy(), GREETING_MS),
      setTimeout(() => link.destroy(), ANSWER_MS),
    ];
    link.setEncoding("utf8");
    link.on("data", (piece) => {
      const isFirst = !received;
      received += piece;
      // Another program may have taken over a dead server's port, and must get no file's text.
      if (isFirst && piece === answered) link.end(payload);
      else if (isFirst) link.destroy();
    });
    link.on("end", () => link.destroy());
    link.on("error", reject);
    link.on("close", () => {
      timers.forEach(clearTimeout);
      if (received.startsWith(answered)) resolve(received.slice(answered.length));
      else reject(new Error("no server"));
    });
  });
}

/** Gives the server's answer, or nothing if no server took the event. */
async function deliver(event) {
  for (const card of serversFor(event.cwd)) {
    const text = await exchange(card, JSON.stringify(event)).catch(() => undefined);
    if (text !== undefined) return JSON.parse(text || "{}");
  }
}

// A client's servers may start only after its first prompt. That prompt is then sent before the
// model's first step, and what the server says to it goes with the next result.
const latePrompts = new Map();
const lateAnswers = new Map();

async function catchUp(session) {
  const prompt = latePrompts.get(session);
  if (!latePrompts.delete(session)) return;
  const answer = await deliver(prompt).catch(() => undefined);
  if (answer) lateAnswers.set(session, answer.context);
  else latePrompts.set(session, prompt);
}

/** Gives `{refusal, context}` for the event that `describe` returns, and never throws. */
async function ask(describe) {
  try {
    const event = describe();
    if (!event) return {};
    const { session_id: session, agent_id: agent = session, hook_event_name: name } = event;
    await catchUp(session);
    if (name === "step") return {};
    const answer = await deliver(event).catch(() => undefined);
    if (!answer && name === "prompt") latePrompts.set(session, event);
    if (name !== "after" || event.hidden || agent !== session) return answer ?? {};
    const context = [lateAnswers.get(session), answer?.context].filter(Boolean).join("\n");
    lateAnswers.delete(session);
    return { context };
  } catch {
    return {};
  }
}
