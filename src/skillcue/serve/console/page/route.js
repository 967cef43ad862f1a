// Type a request; see the ranking and its reasons.

import { call, library } from "./api.js";
import { caseDialog } from "./case.js";
import { address, badge, bar, button, chooser, downTo, empty, failure, fill, h, prose, section, settling, skillLink, skillLinks } from "./dom.js";
import { skillField } from "./skill_field.js";
import { t } from "./strings.js";

// The router's signals, under the names that an author can act on. One that is not here shows its own name.
const SIGNALS = [
  [t("Embedding"), "meaning", "both translated"],
  [t("Topic"), "topic"],
  [t("Shared words"), "words", "characters", "pairs", "fragments"],
  [t("Its name"), "name"],
  [t("Its length"), "length"],
  [t("Cases"), "pull", "topic pull", "examples", "taught", "echo"],
  [t("Exclusion"), "away"],
  [t("Sent by another skill"), "toward"],
];

export const percent = (share) => (share > 0.995 ? ">99%" : share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);

export function routeView() {
  const results = h(".results");
  const rank = settling(120, async (stale) => {
    const request = field.value.trim();
    if (element.isConnected) history.replaceState(null, "", address("route", request));
    if (!request) return fill(results, suggestions());
    const shown = await call("console/api/ranking", { request }).then(ranking, failure);
    if (!stale()) fill(results, shown);
  });
  const hint = t("Type a request, as a user would");
  const field = h("input.large", { placeholder: hint, "aria-label": t("Request"), "data-first": true, oninput: rank, onkeydown: downTo(results) });
  const element = h(".page", field, results);

  function open(request) {
    if (request) field.value = request;
    rank();
  }

  function suggestions() {
    const tries = library.examples.map((request) => h("a.try", { href: address("route", request) }, request));
    return [empty(t("See which skill a request would get, and why"), t("The ranking follows as you type. No model is called.")), h(".tries", tries)];
  }

  return { element, open, refresh: rank };
}

function ranking(route) {
  const reasons = h("aside.card.reasons", { "aria-label": t("Reasons") });
  const explain = (at) => fill(reasons, reasonsFor(route.candidates[at], route.evidence[at]));
  const rows = route.candidates.map((candidate, at) => row(route, candidate, at));
  if (rows.length) explain(0);
  const teach = () => caseDialog({ request: route.request, used: route.selected });
  return [
    h(".verdict", h("p", { role: "status" }, verdict(route)), button(t("Make a case"), teach)),
    route.words_only && h("p.notice.warn", t("Ranked by words alone: the encoder or its index is not ready.")),
    Object.entries(route.forbidden).map(([id, rule]) => h("p.notice.warn", t("The rule {0} forbids {1}.", rule, id))),
    rows.length > 0 && h(".split", h(".card", chooser(t("Ranking"), rows, 0, explain)), h(".results", reasons, whyNot(route.request))),
  ];
}

function whyNot(request) {
  const answer = h(".part", { "aria-live": "polite" });
  const cause = ({ reason, detail, remedy }) => [h("p", badge(reason, reason === "selected" ? "good" : "warn"), " ", prose(detail)), remedy && h("p.muted", prose(remedy))];
  const ask = async (id) => fill(answer, await call("console/api/why", { request, id }).then(cause, failure));
  const field = skillField(ask);
  // A skill that is disabled or could not be read is not among the ids, and is the likeliest to be asked about.
  field.addEventListener("change", () => field.value && !library.byId.has(field.value) && ask(field.value));
  return h("aside.card.why", h("label", t("Why not another skill?"), field), answer);
}

function verdict(route) {
  if (!route.selected.length) {
    return route.shortlist.length ? t("The router picks no skill. A model still gets the shortlist.") : t("No skill fits.");
  }
  const who = { router: t("The router picks"), rule: t("The rule {0} forces", route.rule), user: t("The user asks for") };
  const next = route.load_ahead.length ? t("Loaded before the model's first call: {0}", route.load_ahead.join(", ")) : t("The model decides what to load.");
  return [who[route.by], " ", skillLinks(route.selected), h("span.muted", " · ", next)];
}

function row(route, candidate, at) {
  const picked = route.selected.includes(candidate.id);
  return h(
    ".choice.ranked",
    h("span.rank", at + 1),
    h(
      ".what",
      h(".line", h("b.name", candidate.id), picked && badge(t("picked"), "good"), candidate.rule && badge(candidate.rule, "warn"),
        !route.shortlist.includes(candidate.id) && badge(t("not shortlisted"))),
      h("p.muted.clipped", library.byId.get(candidate.id)?.description),
    ),
    h(".measure", { title: t("The estimated chance that this is the right skill") }, percent(candidate.confidence), bar(candidate.confidence, picked ? "good" : "plain")),
  );
}

function reasonsFor(candidate, evidence) {
  const sums = new Map();
  for (const [name, value] of Object.entries(evidence.signals)) {
    const title = SIGNALS.find((names) => names.includes(name.replace(/.* if taught$/, "taught")))?.[0] ?? name;
    sums.set(title, (sums.get(title) ?? 0) + value);
  }
  const signals = [...sums].sort((one, other) => other[1] - one[1]);
  const most = Math.max(...signals.map(([, value]) => Math.abs(value))) || 1;
  const signal = ([name, value]) => [h("span", name), bar(Math.abs(value) / most, value < 0 ? "bad" : "good"), h("span.figure", value.toFixed(2))];
  return [
    h(".heading", h("h2", skillLink(candidate.id)), h("a.button", { href: address("reword", candidate.id) }, t("Reword"))),
    section(t("Shared words"), evidence.words.length ? h(".chips", evidence.words.map((word) => h("mark", word))) : h("p.muted", t("None. It ranks by its embedding alone."))),
    section(t("Closest passage"), h("blockquote", marked(evidence.passage, evidence.words))),
    evidence.boundary && section(t("The exclusion that applies"), h("blockquote.bad", evidence.boundary)),
    signals.length > 0 && section(t("Score {0}", candidate.score.toFixed(2)), h(".signals", signals.map(signal))),
  ];
}

function marked(text, words) {
  if (!words.length) return text;
  const patterns = words.map((word) => (/^\w+$/.test(word) ? `\\b${word}[a-z]*` : word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")));
  return text.split(new RegExp(`(${patterns.join("|")})`, "i")).map((part, at) => (at % 2 ? h("mark", part) : part));
}
