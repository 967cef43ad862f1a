// Builds the page from elements and text nodes. No string is ever parsed as markup, so skills' text stays text.

import { t } from "./strings.js";

/** `h("p.muted", {title: "x"}, "text", [more])`. Children that are null, false or empty are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const number = (value) => value.toLocaleString("en");
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const empty = (title, advice) => h(".empty", h("strong", title), advice && h("p", advice));
export const failure = (error) => h("p.notice.bad", { role: "alert" }, prose(error.message));
export const section = (title, ...children) => h("section.part", h("h3", title), children);
export const address = (view, value) => `#${view}/${encodeURIComponent(value)}`;
export const skillLink = (id) => h("a.skill", { href: address("skills", id) }, id);
export const skillLinks = (ids) => (ids.length ? ids.map((id, at) => [at > 0 && ", ", skillLink(id)]) : t("no skill"));
export const button = (text, onclick, tone = "quiet") => h(`button.${tone}`, { type: "button", onclick }, text);

export function bar(share, tone = "plain") {
  const filled = h(`i.${tone}`);
  filled.style.width = `${Math.min(Math.max(share, 0), 1) * 100}%`;
  return h("span.bar", { "aria-hidden": "true" }, filled);
}

/** The little Markdown that answers and messages lean on: fences, code and bold. Links and images stay text. */
export function prose(text) {
  const inline = (part, at) => (at % 2 ? (part[0] === "`" ? h("code", part.slice(1, -1)) : h("b", part.slice(2, -2))) : part);
  return text
    .split(/^```.*\n?/m)
    .map((block, at) => (at % 2 ? h("pre", block.trimEnd()) : block.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*)/).map(inline)));
}

export function findings(list) {
  const tones = { error: "bad", critical: "bad", high: "bad", warning: "warn", medium: "warn" };
  const item = (one) =>
    h("li", badge(t(one.severity), tones[one.severity]), h("div", h("p", prose(one.message)), h("small.path", `${one.path}:${one.line} · ${one.code}`)));
  const urgency = (one) => ["warn", "bad"].indexOf(tones[one.severity]);
  return h("ul.findings", list.toSorted((one, other) => urgency(other) - urgency(one)).map(item));
}

/** One tab stop for a whole list: the arrow keys, Home and End move among its items and choose them. */
export function chooser(label, items, chosen, onChoose) {
  const list = h(".choices", { role: "listbox", "aria-label": label }, items);
  const mark = (at) =>
    items.forEach((item, index) => {
      item.tabIndex = index === Math.max(at, 0) ? 0 : -1;
      item.ariaSelected = String(index === at);
    });
  const choose = (at) => {
    mark(at);
    items[at].focus();
    onChoose(at);
  };
  items.forEach((item, at) => {
    item.role = "option";
    item.addEventListener("click", () => choose(at));
    item.addEventListener("keydown", (event) => {
      const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: items.length - 1, Enter: at, " ": at }[event.key];
      if (to === undefined) return;
      event.preventDefault();
      if (items[to]) choose(to);
    });
  });
  mark(chosen);
  return list;
}

/** Lets the down arrow go from a field to the list under it. */
export const downTo = (container) => (event) => {
  if (event.key !== "ArrowDown" || event.isComposing) return;
  event.preventDefault();
  container.querySelector("[role=option][tabindex='0']")?.click();
};

export function dialog(title, ...children) {
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, h("h2", title), children);
  document.body.append(element);
  element.showModal();
  return element;
}

export function toast(text) {
  const element = h("p", text);
  document.querySelector(".toasts").append(element);
  setTimeout(() => element.remove(), 5000);
}

/** Runs `work` once calls pause, one run at a time. It is passed a test of whether a newer call is waiting. */
export function settling(milliseconds, work) {
  let timer, calls = 0, running = Promise.resolve();
  return () => {
    const call = ++calls, stale = () => call !== calls;
    clearTimeout(timer);
    timer = setTimeout(() => (running = running.then(() => stale() || work(stale)).catch(reportError)), milliseconds);
  };
}
