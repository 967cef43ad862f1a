// The frame around the views: navigation, language, theme and shortcuts.

import { library, libraryEvents, refreshLibrary } from "./api.js";
import { chatView } from "./chat.js";
import { button, dialog, failure, fill, h, number } from "./dom.js";
import { rewordView } from "./reword.js";
import { routeView } from "./route.js";
import { skillsView } from "./skills.js";
import { language, t } from "./strings.js";

const LOOK_MILLISECONDS = 3000;
// A view is {element, open(value), refresh()}. It is made once, so what was typed in it stays.
const VIEWS = {
  route: [t("Route"), routeView],
  reword: [t("Reword"), rewordView],
  chat: [t("Chat"), chatView],
  skills: [t("Skills"), skillsView],
};
const made = new Map();
const main = h("main");
const status = h("span.status");
const trouble = h(".trouble");
const links = Object.entries(VIEWS).map(([name, [title]]) => h("a", { href: `#${name}` }, title));

function show() {
  const [, wanted, value] = location.hash.match(/^#?([^/]*)\/?(.*)/);
  const name = Object.hasOwn(VIEWS, wanted) ? wanted : "route";
  if (!made.has(name)) made.set(name, VIEWS[name][1]());
  links.forEach((link) => (link.ariaCurrent = link.hash === `#${name}` ? "page" : null));
  document.title = `${VIEWS[name][0]} · skillcue`;
  fill(main, made.get(name).element);
  made.get(name).open(new URLSearchParams(`v=${value.replaceAll("+", "%2B")}`).get("v")); // It forgives a stray %.
  focusField();
}

const focusField = () => main.querySelector("[data-first]")?.focus();

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
}

function switchLanguage() {
  localStorage.setItem("language", language === "zh" ? "en" : "zh");
  location.reload();
}

function showKeys() {
  const keys = [
    ["1 – 4", t("Go to a view (with Alt while typing)")],
    ["/", t("Go to the view's field")],
    ["↑ ↓", t("Move through a list")],
    ["Enter", t("Send a message")],
    ["Ctrl Enter", t("Save a description")],
    ["Esc", t("Leave a field, or close a dialog")],
  ];
  const list = h("dl.facts", keys.map(([key, does]) => [h("dt", h("kbd", key)), h("dd", does)]));
  dialog(t("Keyboard"), list, h("form.actions", { method: "dialog" }, h("button.quiet", t("Close"))));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.isComposing || document.querySelector("dialog")) return;
  const typing = event.target.matches("input, textarea, select");
  const link = links[event.code.match(/^Digit(\d)$/)?.[1] - 1];
  let act;
  if (link && (event.altKey || !typing)) act = () => link.click();
  else if (typing) act = event.key === "Escape" && (() => event.target.blur());
  else act = { "/": focusField, "?": showKeys }[event.key];
  if (!act) return;
  event.preventDefault();
  act();
}

/** Follows edits on disk, and says so while the server cannot be reached. */
async function look() {
  try {
    if (!document.hidden || !library.version) await refreshLibrary();
    fill(trouble);
  } catch (error) {
    if (!trouble.firstChild) fill(trouble, failure(error));
  }
  setTimeout(look, LOOK_MILLISECONDS);
}

libraryEvents.addEventListener("change", () => {
  fill(status, t("Skills: {0}", number(library.skills.length)), " · ", library.model ?? t("no model"));
  if (made.size) made.forEach((view) => view.refresh());
  else show();
});
addEventListener("hashchange", () => made.size && show());
addEventListener("keydown", onKey);
document.documentElement.lang = language === "zh" ? "zh-Hans" : "en";
if (localStorage.getItem("theme")) document.documentElement.dataset.theme = localStorage.getItem("theme");
fill(
  document.body,
  h(
    "header",
    h("h1", h("img", { src: "console/icon.svg", alt: "" }), "skillcue"),
    h("nav", links),
    status,
    h(".tools", button(language === "zh" ? "English" : "中文", switchLanguage), button(t("Theme"), switchTheme), button(t("Keyboard"), showKeys)),
  ),
  trouble,
  main,
  h(".toasts", { role: "status" }),
);
look();
