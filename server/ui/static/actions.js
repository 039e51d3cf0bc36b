// Every change takes the same steps: settle its clashes, preview it, and confirm that preview's
// token. If the token no longer holds, the new preview comes with a word on what has changed.

import { call } from "./api.js";
import { Choices } from "./clashes.js";
import { follow, nudge } from "./live.js";
import { button, failure, fill, focusLike, h, notice } from "./parts.js";
import { lastChange, outcome, planned, whatChanged } from "./plan.js";

// A button that has only just appeared was not meant by the click or the key that reaches it.
const UNREAD_MS = 400;
const PROGRESS_MS = 250;
const CHANGES_NAMED = 3;

const place = document.getElementById("action");
const sheet = place.parentNode;
const messages = new Map();
let current;

export function dismiss() {
  current?.stop();
  current = null;
  fill(place);
}

/**
 * Offers the action `name` with the arguments in `query`. The other fields are its wording: the
 * `question` over the preview, the `confirm` button, what is said when it is `done` or there is
 * `nothing` to do, and in a clash the name for `yours` and any other cause of the `dispute`. With
 * `message`, it asks for one, and can be stopped. `field` makes a control that changes the query.
 */
export function propose(action) {
  dismiss();
  new Dialog(action).open();
}

export const release = (path, by) => ({
  name: "release",
  query: { path, by },
  confirm: "Release the claim",
  question: [h("b", "This claim would end. "), "The next agent in the queue gets its turn."],
  done: "Released",
});

class Dialog {
  /** `then` is called in place of leaving, where this is a step on the way to another action. */
  constructor(action, then) {
    this.action = action;
    this.then = then;
    this.query = { ...action.query };
    this.opener = document.activeElement;
    this.scrolled = sheet.scrollTop;
    this.choices = new Choices(action.yours);
    this.message = action.message && messageField(action);
    this.field = action.field?.((changes) => {
      Object.assign(this.query, changes);
      this.plan = null;
      this.preview();
    });
  }

  open() {
    current = this;
    this.plan = null;
    const waiting = h("p.busy", { role: "status" }, "Working out what that would do…");
    this.show(waiting, [button("Cancel", () => this.leave())]);
    this.preview();
  }

  /** Returns the server's answer or error, or nothing if the person has moved on since. */
  async send(name, more) {
    const asked = (this.asked = {});
    const answer = await call(name, { ...this.query, ...more }, "POST").catch((error) => error);
    return current === this && this.asked === asked ? answer : null;
  }

  /** `refusal` is the error that a confirmation has just met. */
  async preview(refusal) {
    const { action, plan: shown } = this;
    const plan = await this.send(`${action.name}-preview`, { take: this.choices.taken() });
    if (!plan) return;
    if (plan.body?.reason === "unsure") return this.askAboutUnsure(plan);
    const idle = plan.nothing_landed && action.nothing && !plan.clashes.length && !plan.left;
    if (plan instanceof Error || idle) {
      const answer = [
        refusal && notice("warn", "Nothing was done, since things have changed."),
        idle ? notice("good", action.nothing) : failure(plan),
      ];
      return this.field ? this.show(answer, [this.cancel()]) : this.leave(answer);
    }
    this.plan = plan;
    const news = shown && whatChanged(shown, plan, refusal);
    const failed = refusal && !news && !plan.claims && failure(refusal);
    if (plan.token) this.present(news || failed);
    else this.settle(news, plan.problem && notice("bad", plan.problem));
  }

  askAboutUnsure({ message }) {
    const choice = (text, unsure) =>
      button(text, () => {
        this.query.unsure = unsure;
        this.preview();
      });
    this.show(notice("warn", message), [this.cancel(), choice("Leave those out", "skip"), choice("Include them", "include")]);
  }

  settle(...notices) {
    const { clashes } = this.plan;
    const next = button("Preview", () => this.preview(), ".primary");
    const update = () => (next.disabled = !this.choices.cover(clashes));
    update();
    const last = Object.values(this.plan.last).slice(0, CHANGES_NAMED).map((each) => `${lastChange(each)} `);
    const why = this.action.dispute ?? [h("b", "Both sides changed the same place. "), last];
    const question = h("p", why, "Choose what stands.");
    this.show([notices, question, this.choices.form(clashes, update)], [this.cancel(), next]);
  }

  present(news) {
    const { action, plan, message } = this;
    const go = button(action.confirm, () => this.confirm(), ".primary");
    const possible = !plan.claims && !(plan.nothing_landed && plan.left);
    let read = false;
    const update = () => (go.disabled = !(read && possible && (!message || message.value.trim())));
    update();
    setTimeout(() => {
      read = true;
      update();
    }, UNREAD_MS);
    if (message) message.oninput = update;
    const free = ({ path, holder }) => new Dialog(release(path, holder), () => this.open()).open();
    const back = plan.clashes?.length > 0 && button("Back to the choices", () => this.settle());
    const dropped = plan.nothing_landed && !action.nothing && h("p.muted", "The draft would be dropped.");
    const content = [news, h("p", action.question), planned(plan, free), dropped];
    this.show(content, [this.cancel(), back, go], message);
  }

  async confirm() {
    const { action, plan, message } = this;
    const run = (this.run = message && crypto.randomUUID());
    const stage = h("p.busy", { role: "status" }, "Working…");
    const showStage = (answer) => answer.stage && fill(stage, `${answer.stage}…`);
    const progress = run && follow(() => call("progress", { run }), showStage, { idle: PROGRESS_MS });
    this.show([stage, planned(plan)], [run && button("Cancel", () => this.stop())]);

    const take = this.choices.taken(plan.clashes ?? []);
    const extra = run && { run, message: message.value };
    const done = await this.send(action.name, { token: plan.token, take, ...extra });
    this.run = null;
    progress?.stop();
    nudge();
    if (!done) return;
    if (done instanceof Error) {
      if (done.body.reason === "cancelled") return this.present(notice("warn", "Stopped. Nothing was committed."));
      // After a fault nobody knows what was done. Trying again is safe, since the token is checked.
      return done.isRefusal ? this.preview(done) : this.present(failure(done));
    }
    if (message) message.value = "";
    this.leave(outcome(action, done));
  }

  stop() {
    // If the server is gone, the request that is being stopped says so.
    if (this.run) call("cancel", { run: this.run }, "POST").catch(() => {});
    this.run = null;
  }

  cancel() {
    return button("Cancel", () => this.leave());
  }

  /** The buttons come last, and stay in sight however long the content is. */
  show(content, buttons, message) {
    const focused = document.activeElement;
    const foot = h("div.foot", message, h("div.actions", buttons));
    const frame = h("div.preview.stack", { tabindex: -1 }, this.field, content, foot);
    fill(place, frame);
    sheet.scrollTop = 0;
    (frame.contains(focused) ? focused : (message ?? frame)).focus({ preventScroll: true });
  }

  leave(answer) {
    current = null;
    if (this.then) return this.then();
    fill(place, answer && h("div.stack", { tabindex: -1 }, answer));
    sheet.scrollTop = answer ? 0 : this.scrolled;
    if (answer) place.firstChild.focus();
    else focusLike(this.opener, sheet);
  }
}

/** A message lasts until it has been used, through failures, new previews and closed sheets. */
function messageField({ query, message: label }) {
  const key = JSON.stringify(query);
  if (!messages.has(key)) messages.set(key, h("textarea", { "aria-label": label, placeholder: label }));
  return messages.get(key);
}
