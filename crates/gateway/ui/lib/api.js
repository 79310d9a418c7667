import { remembered, Store } from "./store.js";

/** The gateway's token. It travels in a header only. */
export const token = remembered("token");

/** Why the gateway refused the last token. */
export const refusal = new Store("");

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if the gateway was not reached
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @typedef {{body?: object, headers?: Record<string, string>, signal?: AbortSignal}} CallOptions */

/**
 * Makes an admin call, and throws an `ApiError` unless it succeeds.
 * @param {string} method
 * @param {string} path below `/api/`
 * @param {CallOptions} [options]
 */
export async function request(method, path, { body, headers, signal = AbortSignal.timeout(30_000) } = {}) {
  const sent = token.value;
  const response = await fetch(`api/${path}`, {
    method,
    headers: { authorization: `Bearer ${sent}`, "content-type": "application/json", ...headers },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal,
  }).catch(() => {
    throw new ApiError("The gateway cannot be reached. Check that it is running.", 0);
  });
  if (response.ok) return response;

  const problem = await response.json().catch(() => null);
  const message = problem?.error?.message ?? `The gateway answered HTTP ${response.status}.`;
  if ([401, 403].includes(response.status) && sent === token.value) {
    refusal.set(response.status === 401 ? "That is not this gateway's token." : message);
    token.set("");
  }
  throw new ApiError(message, response.status);
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {CallOptions} [options]
 * @returns {Promise<T>}
 */
export async function call(method, path, options) {
  return (await request(method, path, options)).json();
}

/** @param {string} id */
export const sessionPath = (id) => `sessions/${encodeURIComponent(id)}`;

/**
 * A query string without its empty values.
 * @param {Record<string, string | number | undefined>} values
 */
export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
