// Edit a description; see which cases go to another skill.

import { call, library, refreshLibrary } from "./api.js";
import { address, badge, button, empty, failure, fill, h, number, section, settling, skillLinks, toast } from "./dom.js";
import { skillField } from "./skill_field.js";
import { language, t } from "./strings.js";

const MOST_SHOWN = 100;

export function rewordView() {
  const drafts = new Map(); // By id and translation: {old, description}. Looking at another skill loses no work.
  let id, tag; // The skill and the language tag that were asked for. A mistyped or renamed skill is never replaced by another.
  let skill, file; // What the library has for them, if anything.
  const key = () => `${id}/${tag}`;
  const changes = h(".card.changes", { "aria-live": "polite" });
  const measures = h("p.muted");
  const remark = h(".part");
  const path = h("small.path");
  const picker = skillField(choose);
  picker.addEventListener("change", () => choose(picker.value.trim()));
  picker.addEventListener("input", edited);
  const translations = h("select", { onchange: () => show(id, translations.value) });
  const translationsLabel = h("label", t("Translation"), translations);
  const field = h("textarea", { rows: 6, "data-first": true, oninput: edited, onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && save.click() });
  const save = button(t("Save to file"), write, "primary");
  const revert = button(t("Revert"), () => (drafts.delete(key()), show(id, tag), field.focus()));
  const editor = h(".card.editor", h("label", t("Skill"), picker), translationsLabel, h("label", t("Description"), field), path, measures, remark, h(".actions", revert, save));
  const element = h(".page", h(".split.even", editor, changes));
  const rewording = () => ({ id, path: file.path, ...drafts.get(key()) });

  const compare = settling(300, async (stale) => {
    if (!file || !drafts.get(key())?.description) return;
    const shown = await call("console/api/rewording", rewording()).then(report, failure);
    if (stale()) return;
    changes.ariaBusy = "false";
    fill(changes, shown);
  });

  function choose(wanted) {
    open(wanted);
    location.hash = address("reword", id);
  }

  function open(wanted) {
    wanted ||= id ?? library.skills[0]?.id;
    editor.hidden = !wanted;
    if (!wanted) return fill(changes, empty(t("There are no skills")));
    picker.value = wanted;
    if (wanted === id && file) return show(id, tag);
    const versions = library.byId.get(wanted)?.versions ?? [];
    const first = versions.find((one) => one.language.startsWith(language)) ?? versions[0];
    show(wanted, first?.language ?? "", !file); // Words that have no skill go to the one that is chosen next.
  }

  function show(wantedId, wantedTag, carry = false) {
    const from = key();
    [id, tag] = [wantedId, wantedTag];
    skill = library.byId.get(id);
    file = skill?.versions.find((one) => one.language === tag);
    if (carry && drafts.has(from) && !drafts.has(key())) {
      drafts.set(key(), { description: drafts.get(from).description });
      drafts.delete(from);
    }
    if (from !== key()) fill(changes);
    fill(translations, skill?.versions.map((one) => h("option", { value: one.language }, one.language || one.path)));
    translations.value = tag;
    translationsLabel.hidden = !skill || (file && skill.versions.length === 1);
    fill(path, file?.path);
    const text = drafts.get(key())?.description ?? file?.description ?? "";
    if (field.value.trim() !== text) field.value = text;
    edited();
  }

  function edited() {
    const description = field.value.trim();
    if (description === (file?.description ?? "")) drafts.delete(key());
    else drafts.set(key(), { old: drafts.get(key())?.old ?? file?.description, description });
    const drafting = file && drafts.has(key());
    const trying = Boolean(drafting && description);
    const barred = whyBarred();
    revert.disabled = !drafts.has(key());
    save.disabled = !trying || Boolean(barred) || picker.value.trim() !== id;
    changes.ariaBusy = String(trying);
    fill(measures, t("{0} of 1,024 characters", number([...description].length)));
    fill(remark, drafting && section(t("In the file now"), h("blockquote.muted", file.description)), barred && h("p.notice", barred), trying && offerToMove(description));
    if (!trying) fill(changes, empty(t("Edit the description to see which cases go to another skill"), t("Other skills' cases count too. Nothing is written until you save.")));
    else if (!changes.querySelector(".tiles")) fill(changes, empty(t("Routing the cases…"), t("A large library takes a while the first time.")));
    compare();
  }

  function whyBarred() {
    if (!skill) return t("No skill is named {0}. Choose one, and your text goes with it.", id);
    if (!file) return t("This translation is gone. Choose another.");
    if (!library.may_write) return t("A token cannot edit this server's skills.");
    return !skill.editable && t("This skill is built in, locked or written in Python. Edit it at its source.");
  }

  function offerToMove(description) {
    const fits = (version) => isMostlyHan(version.description) === isMostlyHan(description);
    const other = !fits(file) && skill.versions.find(fits);
    return other && h("p.notice", t("This text looks like the language of {0}.", other.path), " ", button(t("Move it there"), () => show(id, other.language, true)));
  }

  async function write() {
    const saved = key();
    try {
      const [edit] = await call("console/api/rewording", rewording(), { method: "PUT" });
      drafts.delete(saved);
      toast(t("Saved to {0}", edit.path));
      await refreshLibrary();
      field.focus();
    } catch (error) {
      fill(remark, failure(error));
    }
  }

  return { element, open, refresh: () => (id ? show(id, tag) : open()) };
}

/** One Han character says about as much as three letters. */
function isMostlyHan(text) {
  const count = (pattern) => text.match(pattern)?.length ?? 0;
  return 3 * count(/\p{Script=Han}/gu) > count(/[a-z]/gi);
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
    !changed.length && diff.cases + diff.probes > 0 && empty(t("No case goes to another skill")),
  ];
}

function change(one, tone) {
  const hands = [h("span", skillLinks(one.before)), "→", h("span", skillLinks(one.now))];
  const offered = tone === "bad" && one.shortlisted && badge(t("still shortlisted"));
  return h(`li.${tone}`, h("a.request", { href: address("route", one.request) }, one.request), h(".line.muted", hands, one.probe && badge(t("probe")), offered));
}
