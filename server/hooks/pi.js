export default function (pi) {
  const eventOf = (name, session, fields) => ({
    casgate: "pi",
    hook_event_name: name,
    session_id: session.sessionManager.getSessionId(),
    cwd: session.cwd,
    ...fields,
  });
  const callOf = (call) => ({
    tool_name: call.toolName,
    tool_use_id: call.toolCallId,
    tool_input: call.input,
  });
  // A call that another extension blocks, or that is aborted, has no result.
  const open = new Map();

  pi.on("before_agent_start", async (event, session) => {
    const { context } = await ask(() => eventOf("prompt", session, { prompt: event.prompt }));
    if (context) return { message: { customType: "casgate", content: context, display: false } };
  });
  pi.on("agent_start", async (_, session) => {
    await ask(() => eventOf("step", session));
  });
  pi.on("agent_settled", async (_, session) => {
    await ask(() => eventOf("idle", session));
  });
  pi.on("tool_call", async (call, session) => {
    const { refusal } = await ask(() => eventOf("before", session, callOf(call)));
    if (refusal) return { block: true, reason: refusal };
    open.set(call.toolCallId, call);
  });
  pi.on("tool_execution_end", async ({ toolCallId }, session) => {
    const call = open.get(toolCallId);
    if (!open.delete(toolCallId)) return;
    await ask(() => eventOf("after", session, { ...callOf(call), failed: true, hidden: true }));
  });
  pi.on("tool_result", async (result, session) => {
    open.delete(result.toolCallId);
    const { context } = await ask(() =>
      eventOf("after", session, {
        ...callOf(result),
        output: result.content.find((part) => part.type === "text")?.text,
        failed: result.isError,
        // What a script's call returns goes to that script, and not to the model.
        hidden: Boolean(result.parentToolCallId),
      }),
    );
    if (!context) return;
    const content = [...result.content, { type: "text", text: `\n\n${context}` }];
    return { content, structuredContent: result.structuredContent };
  });
}
