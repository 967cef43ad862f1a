// Edit a description; see which cases change hands.

import { call, library, refreshLibrary } from "./api.js";
import { address, badge, button, empty, failure, fill, h, number, section, settling, skillLinks, toast } from "./dom.js";
import { skillField } from "./skill_field.js";
import { t } from "./strings.js";

const MOST_SHOWN = 100;

export function rewordView() {
  const drafts = new Map(); // By id: {old, description}. Looking at another skill loses no work.
  let skill;
  const changes = h(".card.changes", { "aria-live": "polite" });
  const measures = h("p.muted");
  const remark = h(".part");
  const picker = skillField((id) => (location.hash = address("reword", id)));
  const field = h("textarea", { rows: 6, "data-first": true, oninput: edited, onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && save.click() });
  const save = button(t("Save to file"), write, "primary");
  const revert = button(t("Revert"), () => (drafts.delete(skill.id), open(skill.id), field.focus()));
  const editor = h(".card.editor", h("label", t("Skill"), picker), h("label", t("Description"), field), measures, remark, h(".actions", revert, save));
  const element = h(".page", h(".split.even", editor, changes));

  const compare = settling(300, async (stale) => {
    const draft = drafts.get(skill.id);
    if (!draft?.description) return;
    const shown = await call("console/api/rewording", { id: skill.id, ...draft }).then(report, failure);
    if (stale()) return;
    changes.ariaBusy = "false";
    fill(changes, shown);
  });

  function open(id) {
    skill = library.byId.get(id) ?? library.byId.get(skill?.id) ?? library.skills[0];
    editor.hidden = !skill;
    if (!skill) return fill(changes, empty(t("There are no skills")));
    const text = drafts.get(skill.id)?.description ?? skill.description;
    if (changes.dataset.skill !== skill.id) fill(changes);
    picker.value = changes.dataset.skill = skill.id;
    if (field.value.trim() !== text) field.value = text;
    edited();
  }

  function edited() {
    const description = field.value.trim();
    if (description === skill.description) drafts.delete(skill.id);
    else drafts.set(skill.id, { old: drafts.get(skill.id)?.old ?? skill.description, description });
    const trying = drafts.has(skill.id) && description !== "";
    const barred = !library.may_write ? t("A token cannot edit this server's skills.") : !skill.editable && t("This skill is built in, locked or written in Python. Edit it at its source.");
    revert.disabled = !drafts.has(skill.id);
    save.disabled = !trying || Boolean(barred);
    changes.ariaBusy = String(trying);
    fill(measures, t("{0} of 1,024 characters", number([...description].length)));
    fill(remark, drafts.has(skill.id) && section(t("In the file now"), h("blockquote.muted", skill.description)), barred && h("p.notice", barred));
    if (!trying) fill(changes, empty(t("Edit the description to see which cases change hands"), t("Other skills' cases count too. Nothing is written until you save.")));
    else if (!changes.querySelector(".tiles")) fill(changes, empty(t("Routing the cases…"), t("A large library takes a while the first time.")));
    compare();
  }

  async function write() {
    try {
      const [edit] = await call("console/api/rewording", { id: skill.id, ...drafts.get(skill.id) }, { method: "PUT" });
      drafts.delete(skill.id);
      toast(t("Saved to {0}", edit.path));
      await refreshLibrary();
      field.focus();
    } catch (error) {
      fill(remark, failure(error));
    }
  }

  return { element, open, refresh: () => open(skill?.id) };
}

function report(diff) {
  const groups = [
    [t("Broken"), diff.regressions, "bad"],
    [t("Fixed"), diff.fixes, "good"],
    [t("Moved"), diff.moves, "warn"],
  ];
  const tile = ([title, list, tone]) => h(`.tile.${list.length ? tone : "plain"}`, h("b", number(list.length)), title);
  const basis = [t("Cases compared, cross-validated: {0}.", number(diff.cases)), diff.probes > 0 && t("Probes from skills with no cases: {0}.", number(diff.probes)), t("Index tokens: {0} → {1}.", ...diff.index)];
  const changed = groups.filter(([, list]) => list.length);
  const group = ([title, list, tone]) =>
    section(title, h("ul.moves", list.slice(0, MOST_SHOWN).map((one) => change(one, tone))), list.length > MOST_SHOWN && h("p.muted", t("And {0} more.", number(list.length - MOST_SHOWN))));
  return [
    h(".tiles", groups.map(tile)),
    h("p.muted", basis.filter(Boolean).join(" ")),
    diff.notes.map((note) => h("p.notice", note)),
    changed.map(group),
    !changed.length && diff.cases + diff.probes > 0 && empty(t("No case changes hands")),
  ];
}

function change(one, tone) {
  const hands = [h("span", skillLinks(one.before)), "→", h("span", skillLinks(one.now))];
  const offered = tone === "bad" && one.shortlisted && badge(t("still shortlisted"));
  return h(`li.${tone}`, h("a.request", { href: address("route", one.request) }, one.request), h(".line.muted", hands, one.probe && badge(t("probe")), offered));
}
