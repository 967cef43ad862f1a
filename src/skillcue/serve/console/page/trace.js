// One turn's trace: what it cost by tier, and each step.

import { badge, bar, h, number, prose, skillLink } from "./dom.js";
import { percent } from "./route.js";
import { t } from "./strings.js";

const MOST_CANDIDATES = 4;
const TIERS = { index: t("Index"), load: t("Load"), runtime: t("Runtime") };
const KINDS = {
  route: t("Routed"), offer: t("Offered"), load: t("Loaded"), call: t("Called"), search: t("Searched"), read: t("Read"),
  write: t("Wrote"), shell: t("Ran"), subtask: t("Sub-task"), model: t("Model call"), compact: t("Compacted"),
};
const ACTORS = { model: t("by the model"), router: t("by the router"), rule: t("by a rule"), user: t("by the user") };

const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

/** The skills that served, without their dependencies. */
export function usedIn(trace) {
  const serves = (step) => step.kind === "call" || (["load", "subtask"].includes(step.kind) && step.ok);
  return [...new Set(trace.steps.filter((step) => step.skill && serves(step) && !step.detail.needed_by).map((step) => step.skill))];
}

/** A trace that is still under way has only its steps. */
export function traceParts(trace) {
  const spent = (tier) => trace.steps.reduce((sum, step) => sum + (step.tier === tier ? step.tokens : 0), 0);
  const totals = [
    t("Estimated tokens by tier"),
    trace.seconds && duration(trace.seconds),
    trace.usage?.requests && t("{0} tokens in, {1} out", number(trace.usage.input), number(trace.usage.output)),
    trace.cost && `$${trace.cost.toFixed(4)}`,
  ];
  return [
    h(".tiles", Object.entries(TIERS).map(([tier, title]) => h(".tile", h("b", number(spent(tier))), title))),
    h("p.muted", totals.filter(Boolean).join(" · ")),
    trace.stop && trace.stop !== "done" && h("p.notice.bad", t("The turn stopped early: {0}", trace.stop)),
    trace.warnings?.map((warning) => h("p.notice.warn", prose(warning))),
    h("ol.steps", trace.steps.map(stepItem)),
  ];
}

function stepItem(step) {
  const chosen = ["load", "call", "subtask"].includes(step.kind);
  const who = step.detail.needed_by ? t("for {0}", step.detail.needed_by) : chosen && ACTORS[step.by];
  const cost = [step.tokens && t("{0} tokens", number(step.tokens)), step.seconds >= 0.0005 && duration(step.seconds)];
  const summary = h("summary", h("b", KINDS[step.kind] ?? step.kind), h("span.name.clipped", gist(step)), who && badge(who), !step.ok && badge(t("failed"), "bad"), h("span.figure", cost.filter(Boolean).join(" · ")));
  return h(`li.${!step.ok ? "bad" : chosen ? "good" : "plain"}`, h("details", { open: step.kind === "route" }, summary, detail(step)));
}

function gist({ kind, skill, detail }) {
  if (kind === "route") return detail.selected.join(", ") || t("no skill");
  if (kind === "offer") return detail.whole ? t("the whole library") : detail.shortlist.join(", ") || t("nothing new");
  if (kind === "load") return skill;
  return detail.command ?? detail.query ?? detail.path ?? skill ?? detail.tool;
}

function detail({ kind, detail }) {
  if (kind !== "route") return h("pre", { tabindex: 0 }, kind === "load" && detail.text ? detail.text : JSON.stringify(detail, null, 2));
  const row = (one) => [skillLink(one.id), bar(one.confidence, detail.selected.includes(one.id) ? "good" : "plain"), h("span.figure", percent(one.confidence))];
  return h(".signals", detail.candidates.slice(0, MOST_CANDIDATES).map(row));
}
