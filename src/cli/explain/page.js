// @ts-check
"use strict";

/** The names of CLIF values, nodes, virtual registers and flags. */
const VALUE = /((?:\bv|\bn|\bflags|%)\d+\b)/;

/** @type {(root: ParentNode, selector: string) => HTMLElement[]} */
const all = (root, selector) => Array.from(root.querySelectorAll(selector));

/** @type {(lines: HTMLElement[]) => string[]} */
const sourcesOf = (lines) => lines.flatMap((line) => line.dataset.source ?? []);

/** Makes each value in a line an element of its own. @param {HTMLElement} line */
function markValues(line) {
  const parts = (line.textContent ?? "").split(VALUE).map((text, index) => {
    if (index % 2 === 0) return text;
    const value = document.createElement("span");
    value.className = "value";
    value.textContent = text;
    return value;
  });
  line.replaceChildren(...parts);
}

/**
 * Marks every mention of a value, and returns the CLIF instructions that it stems from.
 * A parameter stems from none, so those that use it stand in.
 * @param {HTMLElement} article @param {HTMLElement} column @param {string} name
 * @returns {{sources: string[], exact: boolean}}
 */
function chooseValue(article, column, name) {
  const isChosen = (/** @type {HTMLElement} */ value) => value.textContent === name;
  for (const value of all(article, `[data-family=${column.dataset.family}] .value`)) {
    value.classList.toggle("chosen", isChosen(value));
  }
  const mentions = all(column, "pre").filter((line) => all(line, ".value").some(isChosen));
  const defines = new RegExp(`^\\s*([\\w, ]*, )?${name}\\b[\\w, ]*=|\\b(def|sets) ${name}\\b`);
  const sources = sourcesOf(mentions.filter((line) => defines.test(line.textContent ?? "")));
  return { sources: sources.length ? sources : sourcesOf(mentions), exact: sources.length > 0 };
}

/**
 * Lights up the lines of a column that stem from `sources`, or else from their nearest users.
 * @param {HTMLElement} column @param {string[]} sources @param {boolean} exact
 * @param {Record<string, number[]>} users
 */
function lightColumn(column, sources, exact, users) {
  const items = all(column, "pre[data-source]");
  const seen = new Set(sources);
  for (let wanted = new Set(sources); wanted.size > 0; exact = false) {
    const found = items.filter((item) => wanted.has(item.dataset.source ?? ""));
    for (const item of found) item.classList.add(exact ? "lit" : "folded");
    const line = found.find((item) => item.matches(".line"));
    if (line) return reveal(line);
    const next = [...wanted].flatMap((source) => users[source] ?? []).map(String);
    wanted = new Set(next.filter((source) => !seen.has(source)));
    for (const source of wanted) seen.add(source);
  }
}

/** Scrolls a line's own column, and nothing else, until it shows. @param {HTMLElement} line */
function reveal(line) {
  const body = line.parentElement;
  if (!body) return;
  const top = line.offsetTop - body.scrollTop;
  if (top < 0 || top + line.offsetHeight > body.clientHeight) {
    body.scrollTop = line.offsetTop - body.clientHeight / 3;
  }
}

for (const article of all(document, "article")) {
  const users = JSON.parse(article.dataset.users ?? "{}");
  all(article, "pre").forEach(markValues);
  article.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement)) return;
    const column = target.closest("section");
    if (column && target.closest("h3")) return void column.classList.toggle("closed");
    for (const old of all(article, ".lit, .folded, .chosen")) {
      old.classList.remove("lit", "folded", "chosen");
    }
    const line = target.closest("pre");
    if (!column || !line) return;
    const { sources, exact } = target.matches(".value")
      ? chooseValue(article, column, target.textContent ?? "")
      : { sources: sourcesOf([line]), exact: true };
    for (const other of all(article, "section")) lightColumn(other, sources, exact, users);
  });
}
