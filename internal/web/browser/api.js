import { nameClasses } from "./columns.js";

const TOKEN_KEY = "lance-flight.token";

/** A refusal by the server, or a failure to reach it. */
export class Failure extends Error {
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  else sessionStorage.removeItem(TOKEN_KEY);
}

// JSON.parse would round a 64-bit integer to the nearest double.
function keepDigits(_key, value, context) {
  const rounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "");
  return rounded ? BigInt(context.source) : value;
}

const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);

// Only a vector's huge floats come back as BigInts.
const stringify = (body) => JSON.stringify(body, (_key, value) => (typeof value === "bigint" ? Number(value) : value));

/** `receive` turns a good response into the answer. */
async function call(path, body, signal, receive = async (response) => parse(await response.text())) {
  const headers = { Accept: "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`;
  if (body) headers["Content-Type"] = "application/json";

  let response;
  let answer;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body: stringify(body), signal });
    answer = await (response.ok ? receive(response) : response.json());
  } catch {
    signal?.throwIfAborted();
    if (!response) throw new Failure("UNREACHABLE", "Check that it is still running.");
    throw new Failure("INCOMPLETE", `Its answer (HTTP ${response.status}) was cut short. Its log may say why.`);
  }
  if (!response.ok) throw new Failure(answer.reason, answer.message);
  return answer;
}

export const listDatasets = async (signal) => (await call("v1/datasets", undefined, signal)).datasets;

export const action = (name, body, signal) => call(`v1/actions/${name}`, body, signal);

export const listVersions = ({ dataset }, limit, signal) => action("list_versions", { dataset, limit }, signal);

export async function describe(at, signal) {
  const dataset = await action("describe", at, signal);
  for (const column of dataset.columns) nameClasses(column);
  return dataset;
}

const read = async (ticket, signal) => (await call("v1/read", ticket, signal)).rows;

export const scan = ({ dataset, version, snapshot }, keys, signal) =>
  read({ op: "scan", dataset, version, snapshot, ...keys }, signal);

export const query = (statement, signal) => read({ op: "sql", query: statement }, signal);

/** Reads at most `limit` rows of a ticket that has no limit of its own, and hangs up. Each row has a line. */
export const readFirst = (ticket, limit) =>
  call("v1/read", ticket, undefined, async (response) => {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let text = "";
    for (let lines = 0; lines <= limit + 1; ) {
      const { done, value } = await reader.read();
      if (done) return parse(text).rows.slice(0, limit);
      text += value;
      lines += value.split(",\n").length - 1;
    }
    await reader.cancel();
    return parse(`${text.slice(0, text.lastIndexOf(",\n"))}]}`).rows.slice(0, limit);
  });
