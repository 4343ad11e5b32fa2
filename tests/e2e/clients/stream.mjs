// Makes one streamed call with the SDK that the argument names, and prints each piece as it comes.
// The SDK takes its address from its own defaults and its key from the environment.
const request = { model: "any", messages: [{ role: "user", content: "Count." }] };

const calls = {
  async anthropic() {
    const { default: Anthropic } = await import("@anthropic-ai/sdk");
    const stream = new Anthropic({ maxRetries: 0 }).messages.stream({ ...request, max_tokens: 16 });
    stream.on("text", (text) => console.log(text));
    return (await stream.finalMessage()).stop_reason;
  },
  async openai() {
    const { default: OpenAI } = await import("openai");
    const stream = new OpenAI({ maxRetries: 0 }).chat.completions.stream(request);
    stream.on("content", (text) => console.log(text));
    return (await stream.finalChatCompletion()).choices[0].finish_reason;
  },
};

console.log(await calls[process.argv[2]]());
