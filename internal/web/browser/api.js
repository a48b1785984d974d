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

async function call(path, body, signal) {
  const headers = { Accept: "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`;
  if (body) headers["Content-Type"] = "application/json";

  let response;
  let answer;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
    const text = await response.text();
    answer = JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);
  } catch {
    signal?.throwIfAborted();
    if (!response) throw new Failure("UNREACHABLE", "Check that it is still running.");
    throw new Failure("INCOMPLETE", `Its answer (HTTP ${response.status}) was cut short. Its log may say why.`);
  }
  if (!response.ok) throw new Failure(answer.reason, answer.message);
  return answer;
}

export const listDatasets = async () => (await call("v1/datasets")).datasets;

export const action = (name, body, signal) => call(`v1/actions/${name}`, body, signal);

export const read = (ticket, signal) => call("v1/read", ticket, signal);
