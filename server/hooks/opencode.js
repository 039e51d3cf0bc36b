export const Casgate = async ({ directory }) => {
  // A subagent has a session of its own, which names its parent.
  const parents = new Map();
  const topOf = (session) => (parents.has(session) ? topOf(parents.get(session)) : session);
  const eventOf = (name, session, fields) => ({
    casgate: "opencode",
    hook_event_name: name,
    session_id: topOf(session),
    agent_id: session,
    cwd: directory,
    ...fields,
  });
  const callOf = ({ tool, callID }, args) => ({
    tool_name: tool,
    tool_use_id: callID,
    tool_input: args,
  });

  function translate({ type, properties: { info, part, sessionID } }) {
    if (type.startsWith("session.") && info?.parentID) parents.set(info.id, info.parentID);
    if (type === "session.idle" && !parents.has(sessionID)) return eventOf("idle", sessionID);
    if (type === "permission.asked") return eventOf("permission", sessionID);
    // A tool that fails has no second hook.
    if (part?.type === "tool" && part.state.status === "error") {
      const call = callOf(part, part.state.input);
      return eventOf("after", part.sessionID, { ...call, failed: true, hidden: true });
    }
  }

  return {
    event: async (input) => {
      await ask(() => translate(input.event));
    },
    "chat.message": async (input, output) => {
      const { context } = await ask(() => {
        if (parents.has(input.sessionID)) return;
        const typed = output.parts.find((part) => part.type === "text" && !part.synthetic);
        return eventOf("prompt", input.sessionID, { prompt: typed?.text });
      });
      if (!context) return;
      const { id: messageID, sessionID } = output.message;
      const id = `prt_${messageID.slice(4)}casgate`;
      output.parts.push({ id, messageID, sessionID, type: "text", text: context, synthetic: true });
    },
    "chat.params": async (input) => {
      await ask(() => eventOf("step", input.sessionID));
    },
    "shell.env": async (input, output) => {
      if (input.sessionID) output.env.CASGATE_OPENCODE_SESSION = topOf(input.sessionID);
    },
    "tool.execute.before": async (input, output) => {
      const answer = await ask(() => eventOf("before", input.sessionID, callOf(input, output.args)));
      if (answer.refusal) throw new Error(answer.refusal);
    },
    "tool.execute.after": async (input, result) => {
      const { context } = await ask(() =>
        eventOf("after", input.sessionID, {
          ...callOf(input, input.args),
          output: result.output,
          failed: Boolean(result.metadata?.exit),
        }),
      );
      if (!context) return;
      // The result of an MCP tool has parts in place of a text.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text: context });
      else result.output += `\n\n${context}`;
    },
  };
};
