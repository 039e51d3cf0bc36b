// The suite sends no token, and calls the tools and resources of its own sample server. So it talks
// to a loopback proxy, which adds the token and puts casgate's counterparts in place of those names.
// Answers pass unchanged. docs/deployment.md says why the other scenarios do not apply.
import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { globSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import http from "node:http";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";

const IN_BOTH_ERAS = [
  "tools-list",
  "tools-call-simple-text",
  "tools-call-image",
  "tools-call-error",
  "resources-list",
  "resources-read-text",
  "resources-read-binary",
  "resources-templates-read",
  "dns-rebinding-protection",
];
const SCENARIOS = {
  "2025-11-25": ["server-initialize", "ping", "tools-call-with-progress", ...IN_BOTH_ERAS],
  "2026-07-28": [
    "server-stateless",
    "server-sse-multiple-streams",
    "http-header-validation",
    "caching",
    "sep-2164-resource-not-found",
    ...IN_BOTH_ERAS,
  ],
};
// These checks need prompts, or a tool that asks the client for sampling.
const NOT_APPLICABLE = [
  "sep-2549-prompts-list-caching-hints",
  "sep-2575-server-rejects-undeclared-capability",
  "sep-2575-missing-capability-http-400",
];

const scratch = realpathSync(process.argv[2]);
const folder = `${scratch}/files`;
mkdirSync(folder);
writeFileSync(`${folder}/note.txt`, "Some text.\n");
writeFileSync(`${folder}/123.json`, '{"id": "123"}\n');
// casgate shows only a whole picture. This one has one pixel.
const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
writeFileSync(`${folder}/image.png`, Buffer.from(pixel, "base64"));

const call = (name, given) => ({ name, arguments: given });
const COUNTERPARTS = {
  test_simple_text: call("read_file", { path: "note.txt" }),
  test_image_content: call("read_file", { path: "image.png" }),
  test_error_handling: call("read_file", { path: "missing.txt" }),
  // Long enough for the three reports that the scenario wants.
  test_tool_with_progress: call("wait_for_change", { path: "never", since: "new", timeout: 12 }),
  "test://static-text": { uri: `file://${folder}/note.txt` },
  "test://static-binary": { uri: `file://${folder}/image.png` },
  "test://template/123/data": { uri: `file://${folder}/123.json` },
};

function translate(body, headers) {
  const message = JSON.parse(body);
  const counterpart = COUNTERPARTS[message.params?.name ?? message.params?.uri];
  if (!counterpart) return body;
  if ("mcp-name" in headers) headers["mcp-name"] = counterpart.name ?? counterpart.uri;
  return JSON.stringify({ ...message, params: { ...message.params, ...counterpart } });
}

async function startProxy(target, token) {
  const proxy = http.createServer(async (request, response) => {
    const headers = { ...request.headers, authorization: `Bearer ${token}` };
    delete headers["content-length"];
    let body = await buffer(request);
    if (/"test[_:]/.test(body)) body = translate(body, headers);
    const upstream = http.request(target, { method: request.method, headers }, (answer) => {
      response.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
      answer.pipe(response);
    });
    upstream.on("error", () => response.destroy());
    response.on("close", () => upstream.destroy());
    upstream.end(body);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${proxy.address().port}/mcp`;
}

async function passes(url, version, scenario) {
  const results = `${scratch}/results/${version}/${scenario}`;
  const words = [`${scratch}/node_modules/.bin/conformance`, "server", "--url", url, "-o", results];
  words.push("--spec-version", version, "--scenario", scenario, "--timeout", "60000");
  const output = await new Promise((done) =>
    execFile(process.execPath, words, (_, stdout, stderr) => done(stdout + stderr)),
  );
  const checks = globSync(`${results}/*/checks.json`)
    .flatMap((file) => JSON.parse(readFileSync(file, "utf8")))
    .filter((check) => !NOT_APPLICABLE.includes(check.id));
  const count = (status) => checks.filter((check) => check.status === status).length;
  const passed = count("SUCCESS") > 0 && count("FAILURE") === 0;
  const summary = `${version} ${scenario}: ${count("SUCCESS")} checks passed`;
  console.log(passed ? `ok     ${summary}` : `FAILED ${summary}\n${output}`);
  return passed;
}

const token = randomUUID();
const server = spawn("casgate", ["serve", folder, "--http", "0"], {
  env: { ...process.env, CASGATE_TOKEN: token, CASGATE_STORE: `${scratch}/store/versions.db` },
  stdio: ["ignore", "inherit", "pipe"],
});
process.on("exit", () => server.kill());
server.on("exit", () => process.exit(1));
const [greeting] = await once(createInterface(server.stderr).on("line", console.error), "line");
const url = await startProxy(greeting.match(/http:\S+/)[0], token);

const outcomes = await Promise.all(
  Object.entries(SCENARIOS).map(async ([version, scenarios]) => {
    let all = true;
    for (const scenario of scenarios) all = (await passes(url, version, scenario)) && all;
    return all;
  }),
);
process.exit(outcomes.every(Boolean) ? 0 : 1);
