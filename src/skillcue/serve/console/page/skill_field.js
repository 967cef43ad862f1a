// A field that completes skills' ids.

import { library, libraryEvents } from "./api.js";
import { fill, h } from "./dom.js";
import { t } from "./strings.js";

const ids = h("datalist", { id: "skill-ids" });
libraryEvents.addEventListener("change", () => {
  fill(ids);
  for (const skill of library.skills) ids.append(h("option", { value: skill.id }));
  document.body.append(ids);
});

/** `onPick` gets an id once it is chosen from the list or confirmed, since one id may be the start of another. */
export function skillField(onPick) {
  const pick = () => library.byId.has(field.value) && onPick(field.value);
  const oninput = (event) => [undefined, "insertReplacementText"].includes(event.inputType) && pick();
  const field = h("input.name", { list: ids.id, placeholder: t("A skill's name"), spellcheck: "false", autocomplete: "off", oninput, onchange: pick, onfocus: () => field.select() });
  return field;
}
