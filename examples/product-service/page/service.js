// @ts-check
// What the parts of the page share: requests to the service, and the way that buttons behave.
// Ids, names and messages reach the page only through textContent and value.

/** @type {(id: string) => any} */
export const $ = id => document.getElementById(id);

/** Leaves text that has not changed alone, so that a screen reader does not repeat it.
 * @param {string} id @param {string} text */
export function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

/** The service is stopped or hung, or the network is down. */
export class NoAnswer extends Error {
  message = 'The service does not answer.';
}

/** @typedef {{status: number, headers: Headers, body: any}} Reply */
/** @typedef {{method?: string, body?: object, patience?: number}} Options `patience` is in ms. */

/** @param {string} path @param {Options} options @returns {Promise<Reply>} */
export async function request(path, {method, body, patience = 15000} = {}) {
  try {
    const signal = AbortSignal.timeout(patience);
    const response = await fetch(path, {method, body: JSON.stringify(body), signal});
    const isJson = response.headers.get('Content-Type') === 'application/json';
    const other = {error: `it answered with status ${response.status}`};
    return {status: response.status, headers: response.headers, body: isJson ? await response.json() : other};
  } catch {
    throw new NoAnswer();
  }
}

/** @type {(reply: Reply) => Error} */
export const refusal = reply => new Error(`The service refused: ${reply.body.error}.`);

/** The body of a reply, which must be a success.
 * @param {string} path @param {Options} [options] @returns {Promise<any>} */
export async function call(path, options) {
  const reply = await request(path, options);
  if (reply.status >= 300) throw refusal(reply);
  return reply.body;
}

/** Runs one action at a time for a button, and takes a double click as one press. The button is
 * only marked as disabled meanwhile, since one that really is loses the keyboard's focus.
 * @param {HTMLElement} button @param {() => Promise<void>} action */
export function onPress(button, action) {
  button.addEventListener('click', event => {
    event.preventDefault();
    if (button.ariaDisabled === 'true' || event.detail > 1) return;
    button.ariaDisabled = 'true';
    action().finally(() => { button.ariaDisabled = 'false'; });
  });
}
