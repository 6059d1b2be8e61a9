// @ts-check
// The form that looks a product up, saves it and deletes it.
import {$, NoAnswer, onPress, refusal, request, say} from './service.js';

const MAX_ID_BYTES = 1024;
/** @type {Record<string, string>} */
const ANSWERED_BY = {
  filter: 'The filter answered.',
  remembered: 'A remembered miss answered.',
  local: 'The local tier answered.',
  cache: 'The cache answered.',
  database: 'The database answered.',
};

/** What to say once the service answers again, if the last action found it gone. */
let afterOutage = '';
/** Counts actions, so that a slow one does not speak over a later one. */
let actions = 0;

/** @type {(text: string) => string} */
const shorten = text => text.length > 60 ? `${[...text].slice(0, 40).join('')}…` : text;

/** Reads 19.99, 19,99 or 19 digit by digit, since floating point would round.
 * @param {string} text @returns {number} */
function centsFrom(text) {
  const parts = /^(-?)(?=[.,]?\d)(\d*)(?:[.,](\d{0,2}))?$/.exec(text.trim());
  if (!parts) throw new Error('Write the price like 19.99, with at most two decimals.');
  const cents = Number(parts[1] + parts[2] + (parts[3] ?? '').padEnd(2, '0'));
  if (!Number.isSafeInteger(cents)) throw new Error('That price is too large.');
  return cents;
}

/** Empty unless the table holds whole cents that a browser can represent.
 * @param {any} cents @returns {string} */
function priceFrom(cents) {
  if (!Number.isSafeInteger(cents)) return '';
  const digits = String(Math.abs(cents)).padStart(3, '0');
  return `${cents < 0 ? '-' : ''}${digits.slice(0, -2)}.${digits.slice(-2)}`;
}

/** @param {{name: any, price_cents: any}} product @returns {string} */
function describe({name, price_cents: cents}) {
  return `${shorten(String(name ?? 'no name'))}, ${priceFrom(cents) || 'no usable price'}`;
}

/** A field remembers, as its default, what came from the service, which tells it from typed text.
 * @param {{name: any, price_cents: any}} product */
function fill({name, price_cents: cents}) {
  $('name').value = $('name').defaultValue = name ?? '';
  $('price').value = $('price').defaultValue = priceFrom(cents);
}

/** One product's name and price must not be saved under another's id by accident. */
function forgetProduct() {
  for (const field of [$('name'), $('price')]) {
    if (field.value === field.defaultValue) field.value = '';
    field.defaultValue = '';
  }
}

/** @param {string} id @returns {string} */
function pathOf(id) {
  if (id === '') throw new Error('Type an id first.');
  if (id === '.' || id === '..') throw new Error('A browser cannot put that id in a path.');
  if (new Blob([id]).size > MAX_ID_BYTES) throw new Error('An id can have at most 1,024 bytes.');
  return `products/${encodeURIComponent(id)}`;
}

/** @param {string} id @returns {Promise<string>} */
async function lookUp(id) {
  const reply = await request(pathOf(id));
  const layer = ANSWERED_BY[reply.headers.get('X-Guard-Layer') ?? ''] ?? '';
  if (reply.status === 404) return `There is no product ${shorten(id)}. ${layer}`;
  if (reply.status !== 200) throw refusal(reply);
  if ($('id').value === id) fill(reply.body);
  const stale = reply.headers.has('X-Guard-Stale') ? ' It may be out of date.' : '';
  return `Found ${shorten(id)}: ${describe(reply.body)}. ${layer}${stale} ` +
    'To change it, edit it and press Save.';
}

/** @param {string} id @returns {Promise<string>} */
async function save(id) {
  const [path, name] = [pathOf(id), $('name').value];
  if (!name.trim()) throw new Error('Give the product a name, or look it up first.');
  const body = {name, price_cents: centsFrom($('price').value)};
  const reply = await request(path, {method: 'PUT', body});
  if (reply.status >= 300) throw refusal(reply);
  if ($('id').value === id) fill(reply.body);
  return `${reply.status === 201 ? 'Added' : 'Saved'} ${shorten(id)}: ${describe(reply.body)}.`;
}

/** @param {string} id @returns {Promise<string>} */
async function remove(id) {
  const reply = await request(pathOf(id), {method: 'DELETE'});
  if (reply.status === 404) return `There is no product ${shorten(id)} to delete.`;
  if (reply.status !== 204) throw refusal(reply);
  return `Deleted ${shorten(id)}.`;
}

/** @param {string} text @param {string} style */
function answer(text, style) {
  say('answer', text);
  $('answer').className = style;
}

/** @param {string} button @param {(id: string) => Promise<string>} action @param {string} advice */
function connect(button, action, advice) {
  onPress($(button), async () => {
    const mine = ++actions;
    afterOutage = '';
    answer('Waiting for the service…', 'soft');
    const outcome = await action($('id').value).catch(error => error);
    if (mine !== actions) return;
    if (outcome instanceof NoAnswer) afterOutage = `The service is back. ${advice}`;
    if (outcome instanceof Error) answer(outcome.message, 'bad');
    else answer(outcome, '');
  });
}

export function noteServiceAnswers() {
  if (afterOutage) answer(afterOutage, 'soft');
  afterOutage = '';
}

connect('get', lookUp, 'Try again.');
connect('put', save, 'Look the product up to see whether it was saved.');
connect('delete', remove, 'Look the product up to see whether it was deleted.');
$('id').addEventListener('input', forgetProduct);
