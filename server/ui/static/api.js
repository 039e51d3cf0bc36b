// Calls to the server, and the session that they need.

const KEY = "casgate-session";

class Failure extends Error {
  constructor(status, body) {
    super(body.message);
    this.status = status;
    this.body = body;
    this.isRefusal = status >= 400 && status < 500 && body.error !== "outcome_unknown";
  }
}

export async function call(name, query = {}, method = "GET", secret = localStorage.getItem(KEY)) {
  let response;
  try {
    const headers = { Authorization: `Bearer ${secret}` };
    const form = new URLSearchParams(query);
    const [search, body] = method === "GET" ? [`?${form}`] : ["", form];
    response = await fetch(`/api/${name}${search}`, { method, headers, body });
  } catch {
    throw new Failure(0, { message: "The server does not answer. Is casgate ui still running?" });
  }
  const body = await response.json().catch(() => ({ message: "The server failed." }));
  if (!response.ok) throw new Failure(response.status, body);
  return body;
}

/** Swaps the link's token for a session. A used link is no fault if there is a session already. */
export async function signIn(token) {
  try {
    localStorage.setItem(KEY, (await call("session", {}, "POST", token)).session);
  } catch (error) {
    if (!localStorage.getItem(KEY)) throw error;
  }
}
