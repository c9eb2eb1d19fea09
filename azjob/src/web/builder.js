// Sends the form to the server as it is typed, and shows the answer. The server does all the judging.
// @ts-check
"use strict";

/**
 * @typedef {object} Answer
 * @property {Record<string, string>} fields
 * @property {[string | null, string][]} problems
 * @property {string} machine
 * @property {string} script
 * @property {string} file
 * @property {string} charge
 * @property {string} arithmetic
 * @property {[string, string]} amounts
 * @property {boolean} spot
 */

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const form = document.forms[0];
const download = /** @type {HTMLAnchorElement} */ (find("#download"));
let asking = new AbortController();

/** @param {string[]} problems */
function showProblems(problems) {
  const items = problems.map((textContent) => Object.assign(document.createElement("li"), { textContent }));
  find("#problems").replaceChildren(...items);
  find("#problems").hidden = problems.length === 0;
  find("#result").hidden = problems.length > 0;
}

/** @param {Answer} answer */
function show(answer) {
  for (const label of form.querySelectorAll("label")) {
    const field = /** @type {HTMLInputElement} */ (label.control);
    label.hidden = field.name !== "kind" && !(field.name in answer.fields);
    field.placeholder = answer.fields[field.name] ?? "";
    field.ariaInvalid = String(answer.problems.some(([name]) => name === field.name));
  }
  showProblems(answer.problems.map(([, text]) => text));
  find("#machine").textContent = answer.machine;
  find("#script").textContent = answer.script;
  find("#charge").textContent = answer.charge;
  find("#arithmetic").textContent = answer.arithmetic;
  [find("#on-demand dd").textContent, find("#spot dd").textContent] = answer.amounts;
  find("#on-demand").classList.toggle("other", answer.spot);
  find("#spot").classList.toggle("other", !answer.spot);
  find("#submit").textContent = `sbatch ${answer.file}`;
  find("#copy").textContent = "Copy";
  URL.revokeObjectURL(download.href);
  download.href = URL.createObjectURL(new Blob([answer.script], { type: "application/octet-stream" }));
  download.download = answer.file;
}

/** An answer to an earlier state of the form is dropped, so that it cannot arrive last. */
async function update() {
  asking.abort();
  const { signal } = (asking = new AbortController());
  try {
    const body = JSON.stringify(Object.fromEntries(new FormData(form)));
    const headers = { "content-type": "application/json" };
    const reply = await fetch("script", { method: "POST", headers, body, signal });
    if (!reply.ok) throw new Error(await reply.text());
    show(await reply.json());
  } catch (error) {
    if (!signal.aborted) showProblems([`The server gave no script. What you typed is kept. (${error})`]);
  }
}

// navigator.clipboard exists only under HTTPS, and this page may be served without.
find("#copy").addEventListener("click", () => {
  /** @param {ClipboardEvent} event */
  const fill = (event) => {
    event.clipboardData?.setData("text/plain", find("#script").textContent ?? "");
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  find("#copy").textContent = document.execCommand("copy") ? "Copied" : "Select it and copy";
});
form.addEventListener("input", update);
// Not for text, whose change comes with the click on Download and would revoke what is being fetched.
form.querySelectorAll("select").forEach((list) => list.addEventListener("change", update));
form.addEventListener("submit", (event) => event.preventDefault());
update();
