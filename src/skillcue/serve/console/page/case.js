// Turns a request into a case: say what should have happened, see the edit, and write it.

import { call, library, refreshLibrary } from "./api.js";
import { button, dialog, failure, fill, h, settling, toast } from "./dom.js";
import { skillField } from "./skill_field.js";
import { t } from "./strings.js";

/** `used` are the skills that served the request, and `unused` those that fitted it and did not. */
export function caseDialog({ request, history = [], used, unused = [] }) {
  const preview = h(".preview", { "aria-live": "polite" });
  const write = h("button.primary", { disabled: true }, t("Add the case"));
  const skill = skillField(() => {});
  let paths = []; // Those in the preview. The server writes no other file.
  skill.value = unused[0] ?? used[0] ?? "";
  const outcomes = { expect: t("This skill should load"), forbid: t("This skill should not load"), none: t("No skill should load") };
  const option = ([value, text]) => h("label.option", h("input", { type: "radio", name: "outcome", value, checked: value === (skill.value ? "expect" : "none") }), text);

  function lesson() {
    const outcome = form.elements.outcome.value, id = skill.value.trim();
    if (outcome === "none") return { request, history, none: true };
    // Expecting another skill than the one that served says that the one that served was wrong.
    const wrong = outcome === "forbid" ? [id] : used.includes(id) ? [] : used;
    return library.byId.has(id) && { request, history, expect: outcome === "expect" ? [id] : [], forbid: wrong };
  }

  const plan = settling(150, async (stale) => {
    const body = lesson();
    const edits = body && (await call("console/api/case", body).catch((error) => error));
    if (stale()) return;
    if (!edits) return fill(preview, h("p.notice", t("Choose a skill.")));
    if (edits instanceof Error) return fill(preview, failure(edits));
    paths = edits.map((edit) => edit.path);
    write.disabled = !edits.length || !library.may_write;
    fill(preview, edits.length ? edits.map(patch) : h("p.notice", t("The library has this case already.")));
  });

  function changed() {
    write.disabled = true;
    skill.disabled = form.elements.outcome.value === "none";
    plan();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (!lesson()) return changed(); // The skill has gone since the preview.
    write.disabled = true;
    try {
      const edits = await call("console/api/case", { ...lesson(), paths, write: true });
      box.close();
      for (const edit of edits) toast(t("Saved to {0}", edit.path));
      await refreshLibrary();
    } catch (error) {
      fill(preview, failure(error), button(t("Preview again"), changed));
    }
  }

  const form = h(
    "form",
    { oninput: changed, onsubmit },
    h("blockquote", request),
    h("fieldset", h("legend", t("What should happen?")), Object.entries(outcomes).map(option)),
    h("label", t("Skill"), skill),
    preview,
    !library.may_write && h("p.notice", t("A token cannot edit this server's skills.")),
    h(".actions", button(t("Cancel"), () => box.close()), write),
  );
  const box = dialog(t("Make a case"), form);
  form.querySelector(":checked").focus();
  changed();
}

function patch(edit) {
  const lines = edit.patch.split("\n").filter((line) => !line.startsWith("@@"));
  return [h("small.path", edit.path), h("pre", lines.map((line) => h(line[0] === "+" ? "ins" : "span", `${line.slice(1)}\n`)))];
}
