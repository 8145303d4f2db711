// Calls a gateway with OpenAI's SDK, and prints what it saw as JSON.
// Usage: node calls.js working|broken openai|azure GATEWAY_URL KEY
import OpenAI, { APIError, AzureOpenAI } from "openai";

const [scenario, mode, url, apiKey] = process.argv.slice(2);
const client =
  mode === "azure"
    ? new AzureOpenAI({ endpoint: url, apiKey, apiVersion: "2025-04-01-preview" })
    : new OpenAI({ baseURL: `${url}/v1`, apiKey });

const model = "gpt-4o";
const hello = { model, messages: [{ role: "user", content: "hi" }] };
const weather = { type: "function", function: { name: "weather", parameters: { type: "object" } } };

async function errorCode(work) {
  try {
    await work();
    return "no error";
  } catch (error) {
    return error instanceof APIError ? error.code : String(error);
  }
}

async function readToEnd(stream) {
  for await (const _ of await stream);
}

const scenarios = {
  async working() {
    const withTools = await client.chat.completions.stream({ ...hello, tools: [weather] }).finalMessage();
    return {
      plain: (await client.chat.completions.create(hello)).choices[0].message.content,
      streamed: await client.chat.completions.stream(hello).finalContent(),
      toolArguments: withTools.tool_calls[0].function.arguments,
      response: (await client.responses.create({ model, input: "hi" })).output_text,
      streamedResponse: (await client.responses.stream({ model, input: "hi" }).finalResponse()).status,
      vector: (await client.embeddings.create({ model: "text-embedding-3-small", input: "hi" })).data[0].embedding,
      refusal: await errorCode(() => client.chat.completions.create({ ...hello, model: "other" })),
    };
  },
  async broken() {
    return {
      chat: await errorCode(() => readToEnd(client.chat.completions.create({ ...hello, stream: true }))),
      responses: await errorCode(() => readToEnd(client.responses.create({ model, input: "hi", stream: true }))),
    };
  },
};

console.log(JSON.stringify(await scenarios[scenario]()));
