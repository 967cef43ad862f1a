// Browse the catalog, with each skill's costs and findings.

import { call, library } from "./api.js";
import { address, badge, button, chooser, downTo, empty, failure, fill, findings, h, number, prose, section, settling, skillLinks } from "./dom.js";
import { t } from "./strings.js";

const PAGE = 100;

export function skillsView() {
  let reviews = new Map(), chosen, most = PAGE, reviewed = "";
  const weight = ({ error = 0, warning = 0, note = 0 } = {}) => error * 1e6 + warning * 1e3 + note;
  const orders = [
    [t("By name"), () => 0],
    [t("By index cost"), (skill) => skill.index],
    [t("By load cost"), (skill) => reviews.get(skill.id)?.load ?? 0],
    [t("By findings"), (skill) => weight(reviews.get(skill.id)?.findings)],
  ];
  const list = h(".scrolls"), summary = h("div");
  const pane = h("aside.card.detail", { "aria-label": t("Skill") });
  const narrow = () => ((most = PAGE), draw());
  const filter = h("input", { type: "search", placeholder: t("Filter"), "aria-label": t("Filter"), "data-first": true, oninput: narrow, onkeydown: downTo(list) });
  const order = h("select", { "aria-label": t("Order"), onchange: narrow }, orders.map(([title]) => h("option", title)));
  const columns = h(".choice.listed.columns", { "aria-hidden": "true" }, [t("Skill"), t("Index"), t("Load"), t("Lint")].map((title) => h("span", title)));
  const element = h(".page.full", summary, h(".split.even", h(".card.catalog", h(".toolbar", filter, order), columns, list), pane));

  const inspect = settling(60, async (stale) => {
    if (!chosen) return fill(pane, empty(t("There are no skills")));
    const shown = await call(`console/api/skill?id=${encodeURIComponent(chosen)}`).then(detail, failure);
    if (!stale()) fill(pane, shown).scrollTop = 0;
  });

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/), size = orders[order.selectedIndex][1];
    const fits = (skill) => words.every((word) => `${skill.id} ${skill.description}`.toLowerCase().includes(word));
    const found = library.skills.filter(fits).sort((one, other) => size(other) - size(one) || (one.id < other.id ? -1 : 1));
    const shown = found.slice(0, most), focused = list.contains(document.activeElement);
    const choose = (at) => {
      history.replaceState(null, "", address("skills", (chosen = shown[at].id)));
      inspect();
    };
    const rows = shown.map((skill) => row(skill, reviews.get(skill.id)));
    const more = found.length > most && button(t("Show more of {0}", number(found.length)), () => ((most += PAGE), draw()));
    fill(list, rows.length ? chooser(t("Skills"), rows, shown.findIndex((skill) => skill.id === chosen), choose) : empty(t("No skill matches")), more);
    if (focused) list.querySelector("[tabindex='0']")?.focus({ preventScroll: true });
  }

  async function open(id) {
    chosen = id || (library.byId.has(chosen) ? chosen : library.skills.map((skill) => skill.id).sort()[0]);
    fill(summary, overview());
    draw();
    inspect();
    if (reviewed === library.version) return;
    reviewed = library.version;
    try {
      reviews = new Map((await call("console/api/review")).map((review) => [review.id, review]));
      draw();
    } catch (error) {
      reviewed = "";
      summary.append(failure(error));
    }
  }

  return { element, open, refresh: () => element.isConnected && open("") };
}

function overview() {
  const { index, index_budget, listed_whole, errors } = library;
  const cost = listed_whole
    ? t("The whole index takes about {0} of {1} tokens, so a model sees every skill.", number(index), number(index_budget))
    : t("The whole index would take about {0} tokens, so each request gets a shortlist within {1}.", number(index), number(index_budget));
  return [h("p.muted", cost), errors.length > 0 && h("details.notice.bad", h("summary", t("Errors in the library: {0}", errors.length)), findings(errors))];
}

function row(skill, review) {
  const counts = Object.entries({ error: "bad", warning: "warn", note: "plain" }).filter(([severity]) => review?.findings[severity]);
  const tally = ([severity, tone]) => h(`span.badge.${tone}`, { title: t(severity) }, review.findings[severity]);
  return h(
    ".choice.listed",
    h(".what", h(".line", h("b.name", skill.id), kinds(skill)), h("p.muted.clipped", skill.description)),
    h("span.figure", number(skill.index)),
    h(review?.over_budget ? "span.figure.over" : "span.figure", review ? number(review.load) : "…"),
    h("span.figure", counts.length ? counts.map(tally) : review ? "–" : "…"),
  );
}

function kinds(skill) {
  return [skill.kind === "function" && badge(t("function")), skill.pinned && badge(t("pinned")), skill.manual_only && badge(t("manual only"))];
}

function detail(skill) {
  const { cost, capabilities } = skill;
  const tile = (title, tokens, tone = "plain") => h(`.tile.${tone}`, h("b", number(tokens)), title);
  const listed = (title, list) => section(title, list.length ? findings(list) : h("p.muted", t("No findings.")));
  const facts = [
    [t("Depends on"), cost.dependencies.length > 0 && skillLinks(cost.dependencies)],
    [t("Contacts"), capabilities?.hosts.join(", ")],
    [t("Reads variables"), capabilities?.variables.join(", ")],
    [t("Starts programs"), capabilities?.programs.join(", ")],
  ].filter(([, value]) => value);
  return [
    h(".heading", h("h2.line", h("span.name", skill.id), kinds(skill)), h("a.button", { href: address("reword", skill.id) }, t("Reword"))),
    h("small.path", skill.path),
    h("p", skill.description),
    cost.problem && h("p.notice.bad", prose(cost.problem)),
    section(t("Estimated tokens by tier"), h(".tiles", tile(t("Index"), cost.index), tile(t("Load"), cost.load, cost.over_budget ? "bad" : "plain"), tile(t("Runtime"), cost.runtime))),
    facts.length > 0 && h("dl.facts", facts.map(([title, value]) => [h("dt", title), h("dd", value)])),
    skill.scan && [listed(t("Lint"), skill.lint), listed(t("Safety scan"), skill.scan)],
    skill.parameters ? section(t("Arguments"), h("pre", JSON.stringify(skill.parameters, null, 2))) : section(t("Instructions"), h("pre", skill.body)),
  ];
}
