// Sends the form to the server as it is typed, and shows the answer. The server does all the judging.
// @ts-check
"use strict";

/**
 * @typedef {[field: string, text: string]} Remark
 * @typedef {object} Answer
 * @property {Record<string, string>} fields
 * @property {Remark[]} problems
 * @property {Remark[]} notes
 * @property {string} machine
 * @property {string} script
 * @property {string} file
 * @property {string} cost
 */

// Browsers ignore a page that changes its address at every key.
const TYPING_PAUSE_MS = 150;
const TIMEOUT_MS = 5000;
const RETRY_MS = 2000;
const STORAGE_KEY = `form ${location.pathname}`;

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const form = document.forms[0];
const controls = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[name]")]);
const download = /** @type {HTMLAnchorElement} */ (find("#download"));
const copy = /** @type {HTMLButtonElement} */ (find("#copy"));
let asking = new AbortController();
let timer = 0;

const typed = () => controls.filter(({ value }) => value).map(({ name, value }) => [name, value]);
const encoded = () => new URLSearchParams(typed()).toString();

/** The tab's own copy outlives a visit to the prices. A browser may be set to refuse it. */
function remember() {
  try {
    sessionStorage.setItem(STORAGE_KEY, encoded());
  } catch {}
}

function remembered() {
  try {
    return sessionStorage.getItem(STORAGE_KEY) ?? "";
  } catch {
    return "";
  }
}

/** @param {string} text */
function fill(text) {
  form.reset();
  for (const [name, value] of new URLSearchParams(text)) {
    const control = controls.find((control) => control.name === name);
    if (!control) continue;
    // A list would drop a queue that has gone, and a one-line field would join two lines.
    control.value = control.type === "text" ? value.replace(/[\r\n]+/g, " ") : value;
    if (control instanceof HTMLSelectElement && control.value !== value) {
      control.add(new Option(value, value, false, true));
    }
  }
  changed();
}

/** @param {Remark[]} problems @param {Remark[]} notes */
function showRemarks(problems, notes) {
  for (const control of controls) {
    /** @param {Remark[]} remarks */
    const own = (remarks) => remarks.filter(([name]) => name === control.name).map(([, text]) => text).join(" ");
    control.ariaInvalid = String(own(problems) !== "");
    find(`#${control.name}-message`).textContent = own(problems) || own(notes);
  }
  const items = problems.map(([, textContent]) => Object.assign(document.createElement("li"), { textContent }));
  find("#problems").replaceChildren(...items);
  find("#problems").hidden = problems.length === 0;
  find("#result").hidden = problems.length > 0;
  find("#stale").textContent = "";
}

/** @param {Answer} answer */
function show(answer) {
  for (const control of controls.filter(({ name }) => name !== "kind")) {
    /** @type {HTMLElement} */ (control.parentElement).hidden = !(control.name in answer.fields);
    control.placeholder = answer.fields[control.name] ?? "";
  }
  showRemarks(answer.problems, answer.notes);
  find("#machine").textContent = answer.machine;
  find("#script").textContent = answer.script;
  find("#cost").innerHTML = answer.cost;
  find("#submit").textContent = `sbatch ${answer.file}`;
  find("#result").ariaBusy = "false";
  copy.disabled = false;
  download.href = URL.createObjectURL(new Blob([answer.script], { type: "application/octet-stream" }));
  download.download = answer.file;
}

function showTooLarge() {
  const longest = controls.reduce((one, other) => (other.value.length > one.value.length ? other : one));
  /** @type {HTMLElement} */ (longest.parentElement).hidden = false;
  showRemarks([[longest.name, `${longest.labels?.[0].textContent}: the form holds over 64 kB. Shorten this.`]], []);
}

async function ask() {
  const current = (asking = new AbortController());
  const timeout = setTimeout(() => current.abort(), TIMEOUT_MS);
  try {
    const body = JSON.stringify(Object.fromEntries(typed()));
    const headers = { "content-type": "application/json" };
    const reply = await fetch("script", { method: "POST", headers, body, signal: current.signal });
    if (reply.status === 413) return showTooLarge();
    if (!reply.ok) throw new Error(reply.statusText);
    show(await reply.json());
  } catch {
    if (current !== asking) return;
    find("#stale").textContent = "The server does not answer, so the script is out of date. Trying again; what you typed is kept.";
    timer = setTimeout(ask, RETRY_MS);
  } finally {
    clearTimeout(timeout);
  }
}

/** From now until the answer to this very form, there is no script to take. */
function changed() {
  asking.abort();
  asking = new AbortController();
  find("#result").ariaBusy = "true";
  Object.assign(copy, { disabled: true, textContent: "Copy" });
  URL.revokeObjectURL(download.href);
  download.removeAttribute("href");
  for (const area of form.querySelectorAll("textarea")) area.rows = area.value.split("\n").length;
  remember();
  clearTimeout(timer);
  timer = setTimeout(() => {
    ask();
    history.replaceState(null, "", `#${encoded()}`);
  }, TYPING_PAUSE_MS);
}

// navigator.clipboard exists only under HTTPS, and this page may be served without.
copy.addEventListener("click", () => {
  /** @param {ClipboardEvent} event */
  const put = (event) => {
    event.clipboardData?.setData("text/plain", find("#script").textContent ?? "");
    event.preventDefault();
  };
  document.addEventListener("copy", put);
  copy.textContent = document.execCommand("copy") ? "Copied" : "Select it and copy";
  document.removeEventListener("copy", put);
});
form.addEventListener("input", changed);
// Not for text, whose change comes with the click on Download and would revoke what is being fetched.
form.querySelectorAll("select").forEach((list) => list.addEventListener("change", changed));
form.addEventListener("submit", (event) => event.preventDefault());
find("#clear").addEventListener("click", () => fill(""));
addEventListener("hashchange", () => fill(location.hash.slice(1)));
fill(location.hash.slice(1) || remembered());
